-- The distinct paths of each group, requested or executed, the commonest first. NULL where there are too many.
WITH paths AS (
    SELECT id, path, sum(runs) AS runs
    FROM (
        SELECT cell, path, count(*) AS runs
        FROM (
            SELECT cell, executed AS path FROM learn_runs WHERE calls_whole
            UNION ALL
            SELECT cell, requested FROM learn_runs WHERE requests_whole AND requested IS DISTINCT FROM executed
        )
        GROUP BY ALL
    )
    JOIN learn_covers USING (cell)
    GROUP BY ALL
)
SELECT id, max(len(path)) AS longest,
    CASE WHEN count(*) <= $most_paths THEN list(path ORDER BY runs DESC, path) END AS paths
FROM paths GROUP BY id
