-- The runs that fail with one cause, counted by whose they are.
SELECT service, agent, environment, count(*) AS runs FROM runs
WHERE start_time >= (page()).since
    AND run_id IN (SELECT run_id FROM page_findings WHERE is_error AND contract = $contract AND cause = $cause)
GROUP BY ALL
