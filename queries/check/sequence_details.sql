-- What a sequence needs beside the names: a parallel step each call's turn, and a step with arguments those of the
-- calls that it names. In one statement, DuckDB would gather the arguments of all calls for the two to share.
CREATE OR REPLACE TEMP TABLE check_turns AS
SELECT unit, is_call, list_transform(list_sort(list(rank)), lambda rank: (rank & 4294967295)::INTEGER) AS turns
FROM (
    -- A rank sorts in order and ends in the turn, or 0 for none. Numbers sort many times faster than structs.
    SELECT unit, true AS is_call, (step::BIGINT << 32) + if(turnless, 0, turn) AS rank FROM check_calls
    UNION ALL
    SELECT unit, false, (turn::BIGINT << 32) + turn FROM check_requests
)
WHERE unit IN (SELECT unnest(units) FROM check_cases JOIN check_rules USING (contract) WHERE rule = 'sequence' AND setting = 'turns')
GROUP BY ALL;

CREATE OR REPLACE TEMP TABLE check_arguments AS
SELECT contract, unit, is_call,
    '[' || array_to_string(list_transform(list_sort(list((turn, step, tool_use))), lambda each: each[3]), ',') || ']' AS arguments
FROM (
    SELECT contract, unit, is_call, turn, step, to_json({
        name: name, state: args_state,
        -- Only the arguments that a step names, so that calls which differ in others are judged once.
        args: concat('{', array_to_string(list_append(
            list_transform(pointers, lambda key, i: to_json(keys[i])::VARCHAR || ':' || json_extract(args, key)::VARCHAR),
            CASE WHEN lacks_keys(args, args_state) THEN to_json(cut_mark())::VARCHAR || ':null' END
        ), ','), '}')
    })::VARCHAR AS tool_use
    FROM (
        SELECT unit, true AS is_call, turn, step, name, args, args_state FROM check_calls
        UNION ALL
        SELECT unit, false, turn, step, name, args, args_state FROM check_requests
    )
    JOIN (SELECT DISTINCT contract, name FROM check_tools WHERE rule = 'step_args') USING (name)
    JOIN check_pairs USING (contract, unit)
    JOIN (SELECT contract, names AS keys, pointers FROM check_rules WHERE rule = 'sequence') USING (contract)
)
GROUP BY ALL;
