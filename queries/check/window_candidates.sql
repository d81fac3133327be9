-- The runs that a limit with `within` may have to count: those of the judged runs' services, from $longest earlier.
-- pairs.sql then tries `when` on each, which it reads as a run and, for that scope, as a conversation by itself.
CREATE OR REPLACE TEMP TABLE check_window_candidates AS
WITH reach AS (
    SELECT service, min(start_time) - $longest::INTERVAL AS since, max(end_time) AS until
    FROM check_applied_runs JOIN runs ON runs.rowid = run_row
    WHERE contract IN (SELECT unnest($contracts::INTEGER[]))
    GROUP BY service
)
SELECT if(scope = 'run', runs.rowid, -1 - runs.rowid) AS unit, runs.rowid AS run_row
FROM runs
JOIN reach ON runs.service IS NOT DISTINCT FROM reach.service AND end_time >= since AND start_time <= until
CROSS JOIN (SELECT DISTINCT scope FROM check_contracts WHERE contract IN (SELECT unnest($contracts::INTEGER[])))
