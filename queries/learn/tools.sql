-- How each group uses each tool. A request that waits for approval counts as a use: its call is in a later run.
WITH uses AS (
    SELECT cell, name, len(list_filter(executed, lambda other: other = name)) AS calls, sum(runs) AS runs
    FROM (
        SELECT cell, executed, runs, unnest(list_distinct(list_concat(requested, executed, waiting))) AS name
        FROM (
            SELECT cell, requested, executed, waiting, count(*) AS runs
            FROM learn_runs
            LEFT JOIN (
                SELECT run_id, list(name) AS waiting FROM tool_requests
                WHERE outcome = 'paused' AND name <> '' GROUP BY run_id
            ) USING (run_id)
            GROUP BY ALL
        )
    )
    GROUP BY ALL
), counts AS (
    SELECT id, name, coalesce(calls, 0) AS calls, sum(runs) AS runs FROM uses JOIN learn_covers USING (cell) GROUP BY ALL
), functions AS (
    -- A binding can be checked only if every call records its function.
    SELECT id, name, CASE WHEN count(function) = count(*) THEN list_sort(list(DISTINCT function)) END AS functions
    FROM (SELECT DISTINCT cell, name, nullif(function, '') AS function FROM learn_calls) JOIN learn_covers USING (cell)
    GROUP BY id, name
)
SELECT id, name, functions,
    sum(runs) AS runs,
    coalesce(sum(runs) FILTER (calls > 0), 0) AS calling_runs,
    max(calls) AS most_calls,
    arg_max(runs, calls) AS runs_at_most
FROM counts LEFT JOIN functions USING (id, name)
GROUP BY id, name, functions
ORDER BY id, name
