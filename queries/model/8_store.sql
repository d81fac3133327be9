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
            arg_min_null(input, id) FILTER (members.kind = 'agent'), arg_min_null(input, turn - agent_priority) FILTER (is_turn)
        ) AS input,
        coalesce(
            arg_max_null(output, end_ns) FILTER (members.kind = 'agent'),
            arg_max_null(output, turn + agent_priority) FILTER (is_turn)
        ) AS output,
        arg_min_null(earlier_turns, turn - agent_priority) FILTER (is_turn) AS earlier_turns,
        coalesce(arg_min(tree.labels, id) FILTER (members.kind <> 'agent'), arg_min(tree.labels, id)) AS outer_labels,
        arg_min(facts.labels, id) FILTER (members.kind IN ('llm', 'tool')) AS call_labels,
        list_sort(list_distinct(list(scope))) AS emitters,

        count(requests) FILTER (is_turn) AS outputs_seen,
        count(*) FILTER (is_turn AND requests IS NULL AND error IS NOT true) AS outputs_missing,
        bool_or(is_turn AND (asks_in_text IN ('action', 'code') OR asks_in_text IS NOT NULL AND NOT is_last)) AS any_asks_in_text,
        bool_or(is_turn AND result_in_text) AS any_result_in_text,
        bool_or(is_turn AND first_request_only) AS any_first_request_only,
        -- An agent's totals exceed what the model calls that are here used.
        max(total_input_tokens) > sum(facts.input_tokens) FILTER (is_llm)
            AND max(total_output_tokens) > sum(facts.output_tokens) FILTER (is_llm)
            AND bool_and(facts.input_tokens + facts.output_tokens IS NOT NULL OR error IS true) FILTER (is_llm) AS tokens_missing,
        list(hash(returned)) FILTER (returned IS NOT NULL) AS agents_answers,
        bool_or(lossy) FILTER (members.kind <> 'duplicate') AS lossy,
        bool_or(resumes OR may_resume IS true) FILTER (is_llm AND turn = 1) AS starts_midway,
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
    LEFT JOIN (SELECT id, turn, is_last, kind = 'llm' AND NOT helper AS is_turn FROM turns) USING (id)
    GROUP BY run
),
requests_of_runs AS (
    SELECT
        run,
        [request.name FOR request IN list_sort(list({step: step, name: name}) FILTER (outcome NOT IN ('paused', 'passed_over')))]
            AS names,
        count(*) FILTER (outcome <> 'passed_over') AS request_total,
        max(turn) FILTER (outcome = 'paused') AS last_paused_turn,
        bool_or(outcome = 'unknown' OR in_doubt AND helper) AS any_unknown,
        bool_or(in_doubt) AS any_in_doubt,
        arg_max(name, step) FILTER (awaits_turn) AS last_request,
        max(turn) FILTER (outcome = 'unanswered') AS last_unanswered_turn
    FROM requests GROUP BY run
),
calls_of_runs AS (
    SELECT
        run, [call.name FOR call IN list_sort(list({step: step, name: name}) FILTER (NOT may_be_round))] AS names,
        count(*) FILTER (error AND NOT may_be_round) AS failed, min(turn) AS first_call_turn,
        bool_or(may_be_round) AS any_may_be_round,
        bool_or(request_step IS NULL AND NOT nested) AS any_unasked,
        bool_or(request_step IS NULL AND NOT nested AND was_asked_for OR may_be_round) AS any_request_unseen,
        arg_max({name: name, result: hash(result), in_loop: in_loop}, step) FILTER (NOT nested AND NOT may_be_round) AS last_call,
        list(turn) FILTER (request_step IS NULL AND call_id IS NOT NULL AND NOT nested AND NOT in_loop) AS unasked_turns
    FROM calls GROUP BY run
),
steps_of_runs AS (
    SELECT run, count(*) AS steps
    FROM facts JOIN (SELECT id, invocation FROM tree) AS tree USING (id) JOIN members ON members.id = tree.invocation
    WHERE is_step AND error IS NOT true AND paused IS NOT true GROUP BY run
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
flawed_traces AS (
    SELECT trace, bool_or(unreadable) AS has_unreadable_span, bool_or(fragment) AS is_fragment
    FROM facts WHERE unreadable OR fragment GROUP BY trace
),
new_runs AS (
    SELECT
        run_id, trace_id, agent, intent, conversation_id, llm_calls, model, input_tokens, output_tokens, input, output,
        earlier_turns, emitters, landed_at, resources.service, resources.service_version,
        make_timestamp(start_ns // 1000) AS start_time,
        make_timestamp(end_ns // 1000) AS end_time,
        json_merge_patch(resources.labels, coalesce(call_labels, '{}'), coalesce(outer_labels, '{}')) AS attributes,
        run_summaries.paused OR last_paused_turn IS NOT DISTINCT FROM coalesce(last_turn, 0) AS paused,
        coalesce(failed, 0) AS failed_calls,
        last_turn IS NOT NULL AND outputs_missing = 0 AS outputs_whole,
        -- The outputs are there, and yet the run shows that they do not carry every request.
        any_asks_in_text OR any_in_doubt OR any_request_unseen
            OR any_unasked AND coalesce(request_total, 0) = 0 AND NOT (own_run AND offers_tools)
            OR any_result_in_text AND coalesce(request_total, 0) = 0
            OR any_first_request_only AND (any_unasked OR any_unknown) AS requests_hidden,
        CASE
            WHEN outputs_whole AND requests_hidden IS NOT true THEN 'whole' WHEN outputs_seen > 0 THEN 'partial' ELSE 'none'
        END AS requests_recorded,
        CASE
            WHEN (any_unknown OR any_may_be_round) IS NOT true AND (
                traces_tools AND (llm_calls > 0 OR calls_of_runs.run IS NOT NULL)
                -- With no tool spans, only a later model call can show that a request ran.
                OR requests_recorded = 'whole' AND last_unanswered_turn IS DISTINCT FROM last_turn
            ) THEN 'whole'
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
    LEFT JOIN steps_of_runs USING (run)
    LEFT JOIN runs_with_gaps USING (run)
    LEFT JOIN traces_with_losses USING (trace)
    LEFT JOIN flawed_traces USING (trace)
)
SELECT * EXCLUDE (outputs_whole, requests_hidden),
    coalesce(nullif(attributes ->> '/deployment.environment.name', ''), nullif(attributes ->> '/deployment.environment', ''))
        AS environment
FROM new_runs ORDER BY start_time, run_id;

INSERT INTO llm_calls BY NAME
SELECT
    run_id, span_id, turn, coalesce(tree.agent, run_summaries.agent) AS agent, provider, model, response_id,
    make_timestamp(start_ns // 1000) AS start_time, make_timestamp(end_ns // 1000) AS end_time,
    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, billing, error IS true AS error,
    len(requests) AS requests, output, tool_choice, tree.tool_set_id, system_fingerprint, landed_at, helper AS nested,
    tool_span_id
FROM turns
JOIN facts USING (id)
JOIN (SELECT id, agent, tool_set_id, holder FROM tree) AS tree USING (id)
JOIN (SELECT run, run_id, agent FROM run_summaries) AS run_summaries USING (run)
JOIN arrivals USING (trace_id)
LEFT JOIN (SELECT id AS holder, span_id AS tool_span_id FROM facts WHERE kind = 'tool') USING (holder)
WHERE turns.kind = 'llm'
ORDER BY run, turn;

INSERT INTO tool_requests BY NAME
SELECT
    run_id, step, turn, agent, name, call_id, args, coalesce(args_state, 'missing') AS args_state, outcome, offered,
    tool_set_id, landed_at, refusal
FROM requests JOIN arrivals ON trace_id = run_id[:32]
WHERE outcome <> 'passed_over'
ORDER BY run, step;

-- A refused call that no recorded request stands for would otherwise leave no row.
INSERT INTO tool_requests BY NAME
SELECT
    run_id, coalesce(last_step, 0) + row_number() OVER (PARTITION BY run ORDER BY id) AS step, turn,
    coalesce(facts.agent, run_summaries.agent) AS agent, name, call_id, args, coalesce(args_state, 'missing') AS args_state,
    'refused' AS outcome, 'unrequested' AS refusal, landed_at
FROM (SELECT id, trace_id, agent, name, call_id, args, args_state FROM facts WHERE refused AND name IS NOT NULL) AS facts
JOIN (SELECT id, run, turn FROM turns WHERE kind = 'tool') USING (id)
JOIN (SELECT run, run_id, agent FROM run_summaries) AS run_summaries USING (run)
JOIN arrivals USING (trace_id)
LEFT JOIN (SELECT run, max(step) FILTER (outcome <> 'passed_over') AS last_step FROM requests GROUP BY run) USING (run)
WHERE id NOT IN (SELECT span FROM requests WHERE span IS NOT NULL);

INSERT INTO tool_calls BY NAME
SELECT calls.* EXCLUDE (run, may_be_round, was_asked_for, in_loop, holder) REPLACE (coalesce(args_state, 'missing') AS args_state),
    landed_at, tool_span_id
FROM calls JOIN arrivals ON trace_id = run_id[:32]
LEFT JOIN (SELECT id AS holder, span_id AS tool_span_id FROM facts WHERE kind = 'tool') USING (holder)
WHERE NOT may_be_round
ORDER BY run, step;
