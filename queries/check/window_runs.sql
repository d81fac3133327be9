-- For each contract with a limit across runs, the candidates that count: the judged ones, and the others that `when`
-- picks, which have no unit.
CREATE OR REPLACE TEMP TABLE check_window_runs AS
WITH doubts AS (
    SELECT DISTINCT run_row, doubt FROM check_window_candidates
), judged AS (
    FROM check_applied_runs SEMI JOIN doubts USING (run_row) WHERE contract IN (SELECT unnest($contracts::INTEGER[]))
), members AS (
    SELECT contract, run_row, coalesce(judged.applies, picked.applies) AS applies, unit,
        coalesce(calls_before, 0) AS calls_before
    FROM judged
    FULL JOIN (SELECT contract, run_row_of(unit) AS run_row, applies FROM check_window_pairs) AS picked
        USING (contract, run_row)
)
SELECT members.*, run_id, landed_at, 0 AS turns_before, service, start_time AS run_start, end_time AS run_end,
    complete, 'toolcheck.untimed' IN emitters AS untimed, doubt
FROM members JOIN doubts USING (run_row) JOIN runs ON runs.rowid = run_row
