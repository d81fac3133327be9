-- The runs that hold one failure, oldest first.
WITH holders AS (
    SELECT DISTINCT run_row
    FROM check_offending_runs JOIN check_found ON check_found.rowid = finding
    JOIN check_contracts USING (contract) JOIN check_units USING (unit)
    WHERE run_id = $run_id AND name = $contract AND cause = $cause
)
SELECT run_id FROM holders JOIN runs ON runs.rowid = run_row ORDER BY start_time, run_id
