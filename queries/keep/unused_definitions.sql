DELETE FROM tool_definitions
WHERE tool_set_id NOT IN (
    SELECT tool_set_id FROM llm_calls WHERE tool_set_id IS NOT NULL
    UNION
    SELECT tool_set_id FROM tool_requests WHERE tool_set_id IS NOT NULL
)
