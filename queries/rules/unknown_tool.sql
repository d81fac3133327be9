-- Health: a request for a tool that was not offered.
SELECT health_contract(), [unit], 'fail', format('the model asked for {}, which was not offered', clipped(name, 100)), NULL
FROM tool_requests JOIN check_runs USING (run_id, landed_at)
WHERE NOT offered AND outcome <> 'paused'
