-- The selected runs whose questions or arguments a search cannot see, by what recorded them.
WITH lacking AS (
    SELECT 'questions' AS gap, run_id FROM user_messages WHERE text IS NULL AND NOT replayed AND turn = 0
    UNION ALL
    SELECT 'arguments', run_id FROM tool_requests WHERE args_state = 'missing' AND outcome <> 'executed'
    UNION ALL
    SELECT 'arguments', run_id FROM tool_calls
    ANTI JOIN (
        SELECT run_id, step AS request_step FROM tool_requests
        WHERE args_state <> 'missing' AND run_id IN (SELECT run_id FROM tool_calls WHERE args_state = 'missing')
    ) USING (run_id, request_step)
    WHERE args_state = 'missing'
    UNION ALL
    SELECT 'arguments', run_id FROM runs WHERE calls_recorded = 'none' AND requests_recorded = 'none'
)
SELECT gap, count(*) AS runs, emitters, any_value(attributes) ->> $language_path::VARCHAR AS language
FROM (SELECT DISTINCT gap, run_id FROM lacking)
JOIN (SELECT run_id, emitters, attributes FROM runs WHERE {selected}) USING (run_id)
GROUP BY gap, emitters
ORDER BY gap DESC, runs DESC, emitters
