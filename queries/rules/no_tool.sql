-- Health: no request though one was forced, a tool call left as text in the last answer, or an answer that
-- pleads stale knowledge with tools on offer.
SELECT health_contract(), [unit], 'fail',
    format('the model asked for no tool, though {} was forced', if(tool_choice = 'required', 'one', clipped(tool_choice, 100))),
    NULL
FROM llm_calls JOIN check_runs USING (run_id, landed_at)
WHERE requests = 0 AND NOT error AND tool_choice NOT IN ('auto', 'none')
UNION ALL
-- Only the last reply counts: an agent that asks in text reads such a call, and goes on.
SELECT health_contract(), [unit], 'fail', 'the answer holds a tool call as text, which nothing ran' AS cause,
    format('{}: "{}"', cause, clipped(output, 80))
FROM (
    SELECT unit, run_id, turn, tool_set_id, llm_calls.output,
        -- Inside a longer answer, code is quoted rather than meant.
        regexp_replace(regexp_replace(trim(llm_calls.output, e' \n'), '(?s)^```(?:json|xml)?\s*([^`]*)```$', '\1'),
            '(?s)```.*?```|`[^`\n]*`', '', 'g') AS said
    FROM llm_calls JOIN check_runs USING (run_id, landed_at)
    JOIN (SELECT run_id, landed_at, llm_calls AS turn FROM runs WHERE complete) USING (run_id, landed_at, turn)
    WHERE requests = 0 AND regexp_matches(llm_calls.output, '[<{\[(]')
) AS answers
WHERE NOT EXISTS (FROM tool_calls AS calls WHERE calls.run_id = answers.run_id AND calls.turn = answers.turn)
    AND (
        -- The markup of Hermes and Qwen, Llama, Mistral, Claude, DeepSeek, Kimi and gpt-oss.
        regexp_matches(said, '<tool_call>\s*(\{|<|[\w.-]+\s*[<({])|<function=[\w.-]+|<\|python_tag\|>|\[TOOL_CALLS\]'
            || '|<invoke name="|<.tool.calls?.(section.)?begin.>|to=functions\.\w')
        -- Or the whole answer is a call, in JSON or as code, of a tool that was offered.
        OR (tool_set_id, coalesce(
            CASE WHEN regexp_matches(said, '(?s)^\[?\s*\{.*"(arguments|parameters|args|input|action_input)"\s*:')
                THEN regexp_extract(said, '"(?:name|tool|tool_name|action|function)"\s*:\s*"([^"]+)"', 1) END,
            regexp_extract(said, '(?s)^\[?(?:functions\.)?([\w.-]+)\(.*\)\]?$', 1)
        )) IN (SELECT (tool_set_id, name) FROM tool_definitions)
    )
UNION ALL
SELECT health_contract(), [unit], 'fail', 'the answer pleads stale knowledge, with tools on offer and none asked for' AS cause,
    format('{}: "{}"', cause, clipped(output, 80))
FROM llm_calls JOIN check_runs USING (run_id, landed_at)
WHERE requests = 0 AND requests_whole AND len(requested) = 0 AND tool_choice IS DISTINCT FROM 'none'
    AND tool_set_id IN (SELECT tool_set_id FROM tool_definitions)
    AND regexp_matches(output, '(?i)'
        || '\bI (do not|don.t|cannot|can.t|am unable to|am not able to)( currently)? (have|access|provide|check|get|fetch|look up)'
        || '( \w+){0,4} (real.?time|live|up.to.date|current|the latest) '
        || '(data|info|access|prices?|weather|news|events|updates|quotes|stock|rates|results)'
        || '|\bI (do not|don.t) have (access to the (internet|web)|internet access)'
        || '|\bI (cannot|can.t|am unable to) (browse|access|search) the (internet|web)'
        || '|\bas of my (last|latest|most recent) (knowledge|training|update)'
        || '|\bmy (knowledge|training)( data)? (cut.?off|only goes|goes up to|ends in|was last updated)')
