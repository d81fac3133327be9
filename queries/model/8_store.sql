-- Step 8: store the results. tables.sql describes the columns.
-- Reads:  the tables of steps 1 to 7, arrivals, resources
-- Writes: runs, llm_calls, tool_requests and tool_calls, one row per run, model call, request and call
INSERT INTO runs BY NAME
WITH
spans_of_runs AS (
    SELECT
        run,
        any_value(trace_id) AS trace_id,
        any_value(trace) AS trace,
        arg_min(resource, id) AS resource,
        arg_min(tree.intent, id) AS intent,
        arg_min(tree.conversation_id, id) AS conversation_id,
        coalesce(min(nullif(start_ns, 0)), 0) AS start_ns,  -- 0 is a time that was not set
        max(end_ns) AS end_ns,
        -- The agent's own first and last model calls speak for the run, rather than a guard's call beside it.
        arg_min(model, turn - agent_priority) AS model,
        sum(input_tokens + advisor_tokens(billing, '$.advisors[*].input_tokens')) FILTER (is_llm) AS input_tokens,
        sum(output_tokens + advisor_tokens(billing, '$.advisors[*].output_tokens')) FILTER (is_llm) AS output_tokens,
        coalesce(
            arg_min_null(input, id) FILTER (members.kind = 'agent'), arg_min_null(input, turn - agent_priority) FILTER (is_llm)
        ) AS input,
        coalesce(
            arg_max_null(output, end_ns) FILTER (members.kind = 'agent'),
            arg_max_null(output, turn + agent_priority) FILTER (is_llm)
        ) AS output,
        arg_min_null(earlier_turns, turn - agent_priority) FILTER (is_llm) AS earlier_turns,
        coalesce(arg_min(tree.labels, id) FILTER (members.kind <> 'agent'), arg_min(tree.labels, id)) AS outer_labels,
        arg_min(facts.labels, id) FILTER (members.kind IN ('llm', 'tool')) AS call_labels,
        list_sort(list_distinct(list(scope))) AS emitters,

        count(requests) FILTER (is_llm) AS outputs_seen,
        count(*) FILTER (is_llm AND requests IS NULL AND error IS NOT true) AS outputs_missing,
        bool_or(lossy) FILTER (members.kind <> 'duplicate') AS lossy,
        bool_or(resumes) FILTER (is_llm AND turn = 1) AS starts_midway,
        max(replayed_results) AS replayed_results,
        bool_or(resumes IS NULL) FILTER (is_llm AND turn = 1) AS start_unrecorded,
        -- With no agent span, the parent that is missing may be the run's own span.
        bool_or(members.kind = 'agent' OR missing_ancestor IS NULL) AND bool_or(members.kind = 'agent' AND dropped_labels) IS NOT true
            AS has_labels,
        bool_or(abandoned) AS abandoned,
        sum(counted_llm_calls) AS counted_llm_calls,
        sum(counted_tool_calls) AS counted_tool_calls,
        coalesce(sum(numbered) FILTER (is_llm), 0) AS numbered_llm_calls,
        coalesce(sum(numbered) FILTER (members.kind = 'tool'), 0) AS numbered_tool_calls,
        -- An agent span, or the root of the trace, ends the calls under it. Other calls end with a final answer.
        CASE
            WHEN arg_max(hands_off AND NOT under_root, id) FILTER (members.kind IN ('llm', 'tool')) THEN false
            WHEN bool_or(is_llm AND NOT covered AND owner IS NULL)
                THEN arg_max(request_count IS NOT DISTINCT FROM 0, turn) FILTER (is_llm AND NOT covered AND owner IS NULL)
            ELSE bool_or(covered) FILTER (owner IS NULL AND members.kind IN ('llm', 'tool', 'agent')) IS true
        END AS ended
    -- The priority exceeds any turn number, so `turn - agent_priority` sorts an agent's own calls first.
    FROM (SELECT *, kind = 'llm' AS is_llm, in_agent::BIGINT << 32 AS agent_priority FROM members) AS members
    JOIN facts USING (id)
    JOIN (SELECT id, intent, conversation_id, labels, missing_ancestor FROM tree) AS tree USING (id)
    LEFT JOIN (SELECT id, turn FROM turns) USING (id)
    GROUP BY run
),
requests_of_runs AS (
    SELECT
        run,
        [request.name FOR request IN list_sort(list({step: step, name: name}) FILTER (outcome <> 'paused'))] AS names,
        count(*) AS request_total,
        max(turn) FILTER (outcome = 'paused') AS last_paused_turn,
        bool_or(outcome = 'unknown') AS any_unknown,
        max(turn) FILTER (outcome = 'unanswered') AS last_unanswered_turn
    FROM requests GROUP BY run
),
calls_of_runs AS (
    SELECT
        run, [call.name FOR call IN list_sort(list({step: step, name: name}))] AS names,
        count(*) FILTER (error) AS failed, min(turn) AS first_call_turn,
        list(turn) FILTER (request_step IS NULL AND call_id IS NOT NULL AND NOT nested) AS unasked_turns
    FROM calls GROUP BY run
),
-- A result in the middle of a run whose request no model span holds.
runs_with_gaps AS (
    SELECT DISTINCT run FROM answered
    ANTI JOIN pairs ON pairs.answer = answered.item
    ANTI JOIN (SELECT run, call_id FROM asked) USING (run, call_id)
    WHERE resumes AND turn > 1 AND fresh IS NOT false AND call_id IS NOT NULL
),
-- Our capture adds such a span to a trace of which it had to drop others.
traces_with_losses AS (SELECT DISTINCT trace FROM facts WHERE kind = 'other' AND abandoned),
new_runs AS (
    SELECT
        run_id, trace_id, agent, intent, conversation_id, llm_calls, model, input_tokens, output_tokens, input, output,
        earlier_turns, emitters, landed_at, resources.service, resources.service_version,
        make_timestamp(start_ns // 1000) AS start_time,
        make_timestamp(end_ns // 1000) AS end_time,
        json_merge_patch(resources.labels, coalesce(call_labels, '{}'), coalesce(outer_labels, '{}')) AS attributes,
        run_summaries.paused OR last_paused_turn IS NOT DISTINCT FROM llm_calls AS paused,
        coalesce(failed, 0) AS failed_calls,
        CASE
            WHEN llm_calls > 0 AND outputs_missing = 0 THEN 'whole' WHEN outputs_seen > 0 THEN 'partial' ELSE 'none'
        END AS requests_recorded,
        CASE
            WHEN traces_tools AND (llm_calls > 0 OR calls_of_runs.run IS NOT NULL) THEN 'whole'
            -- With no tool spans, only a later model call can show that a request ran.
            WHEN requests_recorded = 'whole' AND any_unknown IS NOT true AND last_unanswered_turn IS DISTINCT FROM llm_calls
                THEN 'whole'
            WHEN calls_of_runs.run IS NOT NULL THEN 'partial'
            ELSE 'none'
        END AS calls_recorded,
        CASE WHEN requests_recorded <> 'none' THEN coalesce(requests_of_runs.names, []) END AS requested,
        CASE WHEN calls_recorded <> 'none' THEN coalesce(calls_of_runs.names, []) END AS executed,
        {incomplete},  -- incomplete.sql goes here: incomplete_code and incomplete_reason
        incomplete_code IS NULL AS complete,
        complete AND has_labels AS labels_whole
    FROM spans_of_runs
    JOIN run_summaries USING (run)
    JOIN resources USING (resource)
    JOIN arrivals USING (trace_id)
    LEFT JOIN requests_of_runs USING (run)
    LEFT JOIN calls_of_runs USING (run)
    LEFT JOIN runs_with_gaps USING (run)
    LEFT JOIN traces_with_losses USING (trace)
)
FROM new_runs ORDER BY start_time, run_id;

INSERT INTO llm_calls BY NAME
SELECT
    run_id, span_id, turn, coalesce(tree.agent, run_summaries.agent) AS agent, provider, model, response_id,
    make_timestamp(start_ns // 1000) AS start_time, make_timestamp(end_ns // 1000) AS end_time,
    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, billing, error IS true AS error,
    len(requests) AS requests, output, tool_choice, tree.tool_set_id, system_fingerprint, landed_at
FROM turns
JOIN facts USING (id)
JOIN (SELECT id, agent, tool_set_id FROM tree) AS tree USING (id)
JOIN (SELECT run, run_id, agent FROM run_summaries) AS run_summaries USING (run)
JOIN arrivals USING (trace_id)
WHERE turns.kind = 'llm'
ORDER BY run, turn;

INSERT INTO tool_requests BY NAME
SELECT
    run_id, step, turn, agent, name, call_id, args, coalesce(args_state, 'missing') AS args_state, outcome, offered,
    tool_set_id, landed_at
FROM requests JOIN arrivals ON trace_id = run_id[:32]
ORDER BY run, step;

INSERT INTO tool_calls BY NAME
SELECT calls.* EXCLUDE (run) REPLACE (coalesce(args_state, 'missing') AS args_state), landed_at
FROM calls JOIN arrivals ON trace_id = run_id[:32]
ORDER BY run, step;
