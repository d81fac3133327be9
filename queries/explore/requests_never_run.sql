-- Tools that a model asked for and that never ran: `unanswered` if nothing came back, `refused` if no such tool was
-- offered. A request that waits for approval is not one of them, nor is one in a run whose spans are missing.
SELECT service, runs.agent, name AS tool, outcome,
    count(*) AS requests,
    count(DISTINCT run_id) AS runs,
    arg_max(run_id, start_time) AS latest_run
FROM tool_requests JOIN runs USING (run_id)
WHERE outcome IN ('unanswered', 'refused') AND complete AND calls_recorded = 'whole'
GROUP BY service, runs.agent, name, outcome
ORDER BY requests DESC, service, runs.agent, tool, outcome;
