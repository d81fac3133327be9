-- Health: a request that a guard refused.
SELECT health_contract(), [unit], 'fail', format('a guard refused {}', clipped(name, 100)), NULL
FROM tool_requests JOIN check_runs USING (run_id, landed_at)
WHERE refusal IS NOT NULL
