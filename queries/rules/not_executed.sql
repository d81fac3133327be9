-- Health: a request that nothing answered, in a complete run. Requests beside a paused one are waiting with it.
SELECT health_contract(), [unit], 'fail', format('the model asked for {}, and nothing answered', clipped(name, 100)), NULL
FROM tool_requests JOIN check_runs USING (run_id, landed_at)
WHERE outcome = 'unanswered' AND lost IS NULL AND unfinished IS NULL
