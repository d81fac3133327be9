-- The tools on offer to each group, and what MCP's annotations say of them. Any hint of an effect outweighs the rest.
SELECT id, name,
    bool_or(CASE
        WHEN (annotations ->> 'readOnlyHint') = 'true' THEN false
        WHEN (annotations ->> 'readOnlyHint') = 'false' OR (annotations ->> 'destructiveHint') = 'true' THEN true
    END) AS has_effects
FROM (SELECT DISTINCT cell, tool_set_id FROM llm_calls JOIN learn_runs USING (run_id))
JOIN tool_definitions USING (tool_set_id)
JOIN learn_covers USING (cell)
WHERE name <> ''
GROUP BY id, name
