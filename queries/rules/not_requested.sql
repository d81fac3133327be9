-- Health: a call that no model asked for, where all requests were recorded. A tool may run others by itself.
SELECT health_contract(), [unit], 'fail', format('{} ran, and no model asked for it', clipped(name, 100)), NULL
FROM tool_calls JOIN check_runs USING (run_id, landed_at)
WHERE request_step IS NULL AND NOT nested AND requests_whole
