-- Health: a call that failed.
SELECT health_contract(), [unit], 'fail', clipped(name, 100) || ' failed' AS cause,
    cause || ': ' || clipped(nullif(error_message, ''), 200)
FROM tool_calls JOIN check_runs USING (run_id, landed_at)
WHERE error
