DELETE FROM tool_definitions
WHERE tool_set_id NOT IN (SELECT DISTINCT tool_set_id FROM span_facts WHERE tool_set_id IS NOT NULL);

DELETE FROM resources WHERE resource NOT IN (SELECT DISTINCT resource FROM span_facts);
