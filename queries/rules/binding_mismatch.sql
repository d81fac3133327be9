-- Health: the function behind a tool is the one that another offered tool is named for.
WITH candidates AS MATERIALIZED (
    SELECT unit, run_id, landed_at, name, function, lower(regexp_extract(function, '[^.:/#]*$')) AS short_name
    FROM tool_calls JOIN check_runs USING (run_id, landed_at)
    WHERE function IS NOT NULL AND lower(regexp_extract(function, '[^.:/#]*$')) <> lower(name)
), mismatches AS (
    SELECT unit, candidates.name, function, offered.name AS other
    FROM candidates
    JOIN tool_definitions AS offered ON lower(offered.name) = short_name
    SEMI JOIN llm_calls
        ON llm_calls.run_id = candidates.run_id AND llm_calls.landed_at = candidates.landed_at
        AND llm_calls.tool_set_id = offered.tool_set_id
)
SELECT health_contract(), [unit], 'fail',
    format('expected {0} to run a function named {0}, got {1}, which the tool {2} is named for',
        clipped(name, 100), clipped(function, 200), clipped(other, 100)),
    NULL
FROM mismatches
