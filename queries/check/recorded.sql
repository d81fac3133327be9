-- For `toolcheck lint`: what is recorded of each tool's calls, and of the runs that they are in.
SELECT
    name, service, list(DISTINCT emitters) AS emitters,
    count(args) > 0 AS arguments,
    count(result) > 0 OR bool_and(error IS true) AS results,
    bool_or(run_id IN (SELECT run_id FROM user_messages WHERE text IS NOT NULL)
        OR run_id NOT IN (SELECT run_id FROM user_messages)) AS questions
FROM tool_calls JOIN (SELECT run_id, service, emitters FROM runs) USING (run_id)
GROUP BY name, service
