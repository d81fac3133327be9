-- The distinct arguments that Python must hold to the schema that was offered with their tool.
CREATE OR REPLACE TEMP TABLE check_questions AS
SELECT fingerprint, name, args::VARCHAR AS value, args_state AS state, list(unit) AS units
FROM tool_requests
JOIN tool_definitions USING (tool_set_id, name)
JOIN check_runs USING (run_id, landed_at)
WHERE parameters IS NOT NULL AND args_state IN ('whole', 'partial') AND outcome <> 'paused'
GROUP BY ALL
