-- Like findings together: errors, then warnings, then unknowns, and the commonest first.
-- The examples are the runs that landed last.
WITH causes AS (
    SELECT contract, verdict, severity, cause, list_sort(list_distinct(list(rule))) AS rules,
        list_distinct(flatten(list(units))) AS units, min(message) AS message
    FROM check_found GROUP BY ALL
), ranked AS (
    SELECT *, count(*) OVER (PARTITION BY verdict) AS of_verdict,
        row_number() OVER (PARTITION BY verdict ORDER BY severity, len(units) DESC, contract, cause) AS rank
    FROM causes
    QUALIFY rank <= $most
), examples AS (
    SELECT verdict, rank, list(run_id ORDER BY start_time DESC, run_id) AS examples
    FROM (
        SELECT verdict, rank, unnest(max(run_row_of(unit), 3)) AS run_row
        FROM (SELECT verdict, rank, unnest(units) AS unit FROM ranked) GROUP BY verdict, rank
    )
    JOIN runs ON runs.rowid = run_row
    GROUP BY ALL
)
SELECT name AS contract, rules, verdict, ranked.severity, cause, coalesce(message, cause) AS message,
    len(units) AS count, examples, of_verdict
FROM ranked JOIN examples USING (verdict, rank) JOIN check_contracts USING (contract)
ORDER BY verdict, rank
