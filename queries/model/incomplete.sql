-- When a run is incomplete, which means that no contract may pass on it. The first case that holds gives the code.
-- These are two columns of the SELECT for `runs` in 8_store.sql, which computes the names used here. They are pasted
-- into it, because a statement of their own would add to the fixed cost of every landing.
-- Two more codes are set afterwards: set_aside (store/mark_set_aside.sql) and live_partial (the span processor).
CASE
    -- Our capture reported that it dropped spans of the trace.
    WHEN traces_with_losses.trace IS NOT NULL THEN 'spans_dropped'
    WHEN has_unreadable_span THEN 'span_unreadable'
    WHEN is_fragment THEN 'trace_per_step'
    -- Nothing shows its end, or our capture numbered its calls and the run span that counts them is not here.
    WHEN NOT ended OR (counted_llm_calls IS NULL AND numbered_llm_calls + numbered_tool_calls > 0) THEN 'end_missing'
    -- Our capture closed it at exit, or to bound its memory.
    WHEN abandoned THEN 'abandoned'
    -- Our run span's counts differ from the calls that have arrived.
    WHEN counted_llm_calls <> numbered_llm_calls OR counted_tool_calls <> numbered_tool_calls THEN 'spans_missing'
    -- A span lost attributes that matter.
    WHEN lossy THEN 'attributes_dropped'
    -- A model's input holds a result that no recorded request asked for, or more results than there are requests.
    WHEN outputs_whole
        AND (runs_with_gaps.run IS NOT NULL OR replayed_results > coalesce(request_total, 0) AND NOT starts_midway)
        THEN 'result_without_request'
    -- A tool span after the last model call, or before the first, has a call id that no request has.
    WHEN outputs_whole
        AND (ends_asking AND last_turn IN unasked_turns OR start_unrecorded AND 0 IN unasked_turns)
        THEN 'call_without_request'
    -- Its first input ends in a tool's result. It holds that call, as after an approval, or it does not.
    WHEN starts_midway AND first_call_turn = 0 THEN 'resumes_request'
    WHEN starts_midway THEN 'start_missing'
    -- The rest is evidence for runs that our own spans do not count.
    WHEN own_run THEN NULL
    -- Its last model call asks for a tool, and nothing says that the agent ended there.
    WHEN (last_request IS NOT NULL OR ends_asking_unseen) AND NOT run_summaries.paused AND (
        gives_answer(last_call.name) OR list_contains(final_tools, last_call.name) OR last_call.in_loop
        OR list_contains(agents_answers, last_call.result)
    ) IS NOT true THEN 'ends_on_tool'
    -- Its agent's span counts more tokens, or has more steps, than the model calls that are here.
    WHEN tokens_missing AND coalesce(earlier_turns, 0) = 0 OR steps > llm_calls AND llm_calls > 0 THEN 'model_calls_missing'
END AS incomplete_code,
-- For people only: no query may depend on this wording. A CASE would have DuckDB plan the code anew for each branch.
MAP {
    'spans_dropped': 'spans of its trace were dropped before they could be stored',
    'span_unreadable': 'toolcheck could not read one of its spans (`toolcheck rebuild` logs where it failed)',
    'trace_per_step': 'it is one step of a run whose emitter starts a trace for each step',
    'end_missing': 'its end has not arrived',
    'abandoned': 'its end was never seen',
    'spans_missing': format(
        '{} of its {} model calls and {} of its {} tool calls have arrived',
        numbered_llm_calls, coalesce(counted_llm_calls, 0), numbered_tool_calls, coalesce(counted_tool_calls, 0)
    ),
    'attributes_dropped': 'attributes were dropped from its spans (raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT)',
    'result_without_request': 'a model call is missing: a result answers a request that it does not hold',
    'call_without_request': 'a model call is missing: a call has an id that no request holds',
    'resumes_request': 'it resumes a request that it does not hold',
    'start_missing': 'its start has not arrived: its first input ends in the result of an earlier request',
    'ends_on_tool': format(
        'its end may be missing: no model call follows {0} (if the agent ends there: toolcheck settings final_tools={1})',
        coalesce(last_request, last_call.name, 'its last request')[:100], coalesce(last_request, last_call.name, 'TOOL')[:100]
    ),
    'model_calls_missing': 'a model call is missing: its agent counts more tokens or steps than have arrived'
}[incomplete_code] AS incomplete_reason
