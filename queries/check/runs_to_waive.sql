-- The runs that hold one failure, and whether each is the first of several in its trace.
WITH holders AS (
    SELECT DISTINCT run_row
    FROM check_offending_runs JOIN check_found ON check_found.rowid = finding
    JOIN check_contracts USING (contract) JOIN check_units USING (unit)
    WHERE run_id = $run_id AND name = $contract AND cause = $cause
)
SELECT run_id, run_id IN (SELECT trace_id FROM runs WHERE run_id <> trace_id)
FROM holders JOIN runs ON runs.rowid = run_row
ORDER BY start_time, run_id
