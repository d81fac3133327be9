-- Like findings together: errors, then warnings, then unknowns, then what is waived, and the commonest first.
-- The examples are the newest runs, however they were landed.
WITH causes AS (
    SELECT contract, verdict, severity, cause, reason, list_sort(list_distinct(list(rule))) AS rules,
        list_distinct(flatten(list(units))) AS units, min(message) AS message, min(side) AS side
    FROM check_found GROUP BY ALL
), ranked AS (
    SELECT *, count(*) OVER (PARTITION BY verdict) AS of_verdict,
        row_number() OVER (PARTITION BY verdict ORDER BY severity, len(units) DESC, contract, cause, reason) AS rank
    FROM causes
    QUALIFY rank <= $most
), by_age AS MATERIALIZED (
    SELECT unit, runs.run_id, row_number() OVER (ORDER BY start_time, runs.run_id) AS newness
    FROM check_units JOIN runs ON runs.rowid = run_row_of(unit)
), examples AS (
    SELECT verdict, rank, list(run_id ORDER BY newness DESC) AS examples
    FROM (
        SELECT verdict, rank, unnest(max(newness, 3)) AS newness
        FROM (SELECT verdict, rank, unnest(units) AS unit FROM ranked) JOIN by_age USING (unit)
        GROUP BY verdict, rank
    )
    JOIN by_age USING (newness)
    GROUP BY ALL
)
SELECT name AS contract, rules, verdict, ranked.severity, cause, coalesce(message, cause) AS message,
    len(units) AS count, examples, side, of_verdict, reason
FROM ranked JOIN examples USING (verdict, rank) JOIN check_contracts USING (contract)
ORDER BY verdict, rank
