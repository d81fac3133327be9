-- Step 3: the kept span takes each fact that it lacks from the first of its duplicates that has it.
-- Reads:  facts, duplicates
-- Writes: updates facts and tree, where the other spans get the kind 'duplicate'
CREATE OR REPLACE TEMP TABLE merged AS
SELECT
    kept_id AS id,
    arg_min(COLUMNS([
        'provider', 'response_id', 'answers', 'resumes', 'earlier_turns', 'tool_choice', 'system_fingerprint', 'input',
        'output', 'call_id', 'result', 'error_message', 'function', 'numbered_turn', 'handoff',
        'replayed_results', 'asks_in_text', 'late_answers', 'unanswered', 'single_round', 'may_resume', 'result_in_text'
    ]), (id <> kept_id, id)),
    -- The innermost span saw the provider's own answer.
    arg_max(COLUMNS(['model', 'input_tokens', 'output_tokens', 'cache_read_tokens', 'cache_write_tokens']), id),
    list_reduce(list(billing ORDER BY id) FILTER (billing IS NOT NULL), lambda a, b: json_merge_patch(a, b)) AS billing,
    arg_min(requests, (lossy IS NOT NULL, -len(requests), requests[1].args IS NULL, id <> kept_id, id)) AS requests,
    arg_min({args: args, args_state: args_state}, (args IS NULL, args NOT LIKE '{%', id <> kept_id, id)) AS arguments,
    arg_min({said: said, earlier: said_earlier}, (said IS NULL, said[-1] IS NULL, id <> kept_id, id)) AS user_messages,
    -- An inner span may be an attempt that failed, or a round that asked for input, and was made again.
    max(end_ns) FILTER (error) >= max(start_ns) AS error,
    max(end_ns) FILTER (paused) >= max(start_ns) AS paused,
    bool_or(stops_for_tools) AS stops_for_tools,
    bool_and(first_request_only IS true) FILTER (requests IS NOT NULL) AS first_request_only,
    bool_or(lossy) AND bool_and(lossy IS NOT NULL OR (requests IS NULL AND args IS NULL)) AS lossy,
    sum(numbered) AS numbered,
    arg_min(tool_set_id, (id <> kept_id, id)) AS tool_set_id
FROM duplicates JOIN facts USING (id)
GROUP BY kept_id;

UPDATE facts SET
    billing = m.billing,
    provider = m.provider, response_id = m.response_id, answers = m.answers, resumes = m.resumes,
    earlier_turns = m.earlier_turns, tool_choice = m.tool_choice, system_fingerprint = m.system_fingerprint,
    input = m.input, output = m.output, call_id = m.call_id, result = m.result, error_message = m.error_message,
    function = m.function, numbered_turn = m.numbered_turn, handoff = m.handoff, model = m.model,
    input_tokens = m.input_tokens, output_tokens = m.output_tokens, cache_read_tokens = m.cache_read_tokens,
    cache_write_tokens = m.cache_write_tokens, requests = m.requests, args = m.arguments.args,
    args_state = m.arguments.args_state, error = m.error, paused = m.paused, lossy = m.lossy, numbered = m.numbered,
    asks_in_text = m.asks_in_text, late_answers = m.late_answers, unanswered = m.unanswered,
    single_round = m.single_round, may_resume = m.may_resume, result_in_text = m.result_in_text, first_request_only = m.first_request_only,
    tool_set_id = m.tool_set_id, stops_for_tools = m.stops_for_tools, replayed_results = m.replayed_results,
    said = m.user_messages.said, said_earlier = m.user_messages.earlier
FROM merged AS m WHERE facts.id = m.id;

UPDATE tree SET tool_set_id = m.tool_set_id FROM merged AS m WHERE tree.id = m.id AND m.tool_set_id IS NOT NULL;

UPDATE tree SET kind = 'duplicate' FROM duplicates WHERE tree.id = duplicates.id AND duplicates.id <> duplicates.kept_id;

DROP TABLE merged;
DROP TABLE duplicates;
