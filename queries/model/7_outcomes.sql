-- Step 7: decide what became of each request, and put the calls in the model's order.
-- Reads:  facts, tree, members, turns, asked, answered, pairs, tool_definitions
-- Writes: run_summaries, one row per run
--         requests, one row per tool request; those with the outcome 'passed_over' are not stored
--         calls, one row per tool that ran: a tool span, or a request whose result shows that it ran; those that
--             may be a later round of an MCP call are not stored
CREATE OR REPLACE TEMP TABLE run_summaries AS
SELECT
    run,
    CASE WHEN bool_or(in_first_run) THEN any_value(trace_id) ELSE any_value(trace_id) || '-' || any_value(span_id) FILTER (id = run) END
        AS run_id,
    count(*) FILTER (members.kind = 'llm')::INTEGER AS llm_calls,
    -- Tool spans tell all the calls, unless one has no name, or a turn that asked for unrecorded tools has none.
    (bool_or(members.kind = 'tool') OR bool_or(traces_tools) IS true)
        AND NOT bool_or(members.kind = 'tool' AND name IS NULL)
        AND list_has_all(
            coalesce(list(turn) FILTER (members.kind = 'tool'), []),
            coalesce(list(turn) FILTER (
                is_turn AND (stops_for_tools AND requests IS NULL OR asks_in_text IN ('action', 'markup') AND NOT is_last)
            ), [])
        ) AS traces_tools,
    max(turn) FILTER (is_turn) AS last_turn,
    arg_max(request_count, turn) FILTER (is_turn) > 0 AS ends_asking,
    -- Its last turn has no request on record, and yet asked for a tool: it says so, or a tool span follows it.
    bool_or(is_last AND on_top AND NOT stopped AND error IS NOT true AND (requests IS NULL OR asks_in_text IS NOT NULL)) AND (
        bool_or(is_last AND on_top AND stops_for_tools)
        OR max(turn) FILTER (is_last AND on_top) = max(turn) FILTER (members.kind = 'tool' AND on_top AND NOT in_loop)
    ) AS ends_asking_unseen,
    bool_or(own_run) IS true AS own_run,
    bool_or(is_turn AND tree.tool_set_id IN (SELECT tool_set_id FROM tool_definitions)) AS offers_tools,
    list(last_result_id) FILTER (last_result_id IS NOT NULL) AS last_result_ids,
    list(last_result_id) FILTER (ends_structured) AS structured_ids,
    final_tools() AS final_tools,
    coalesce(max(end_ns) FILTER (paused) >= coalesce(max(start_ns) FILTER (members.kind = 'llm'), 0), false) AS paused,
    list({call_id: call_id, name: name}) FILTER (members.kind = 'tool' AND paused) AS paused_tools,
    coalesce(
        arg_min(top_agent, id) FILTER (members.kind = 'agent'), arg_min(name, id) FILTER (members.kind = 'agent'),
        arg_min(top_agent, id)
    ) AS agent
FROM (SELECT *, holder IS NULL AS on_top FROM members) AS members
JOIN facts USING (id)
JOIN (SELECT id, top_agent, stopped, in_loop, tool_set_id FROM tree) AS tree USING (id)
LEFT JOIN (SELECT id, turn, is_last, kind = 'llm' AND NOT helper AS is_turn FROM turns) USING (id)
GROUP BY run;

CREATE OR REPLACE TEMP TABLE requests AS
WITH
-- Requests that a later input replays with no result: the only proof, in others' spans, that nothing answered them.
replayed_bare AS (
    SELECT DISTINCT run, asking_turn AS turn, unnest(unanswered) AS key, true AS shown_unanswered
    FROM turns JOIN (SELECT id, unanswered FROM facts WHERE len(unanswered) > 0) USING (id) WHERE NOT helper
),
evidence AS (
    SELECT
        asked.* EXCLUDE (error, result), run_id, span, answer, tree.tool_set_id, tree.stopped, shown_unanswered,
        own_run, last_turn, run_summaries.paused AS run_paused,
        coalesce(tree.agent, run_summaries.agent) AS agent,
        CASE WHEN asked.error OR answered.error THEN true ELSE coalesce(asked.error, answered.error) END AS error,
        coalesce(asked.result, answered.result) AS result,
        CASE
            WHEN definition.name IS NOT NULL THEN true
            -- Emitters often leave hand-offs and the provider's own tools out of the list.
            WHEN tree.tool_set_id IS NOT NULL AND server IS NULL AND asked.paused IS NULL AND NOT hands_off(asked.name) THEN false
        END AS offered,
        CASE WHEN ran.refused THEN 'span' WHEN answered.refused OR ran.reads_as_refusal THEN 'text' END AS refusal,
        refusal IS NOT NULL OR answered.not_run AND span IS NULL AS turned_down,
        ran.error AND ran.name = asked.name AS span_failed,
        len([tool FOR tool IN paused_tools IF tool.name = asked.name AND coalesce(tool.call_id = asked.call_id, true)]) > 0
            AS span_paused,
        asked.call_id IN last_result_ids AS ends_agents_output,
        span IS NULL AND answer IS NULL AND server IS NULL AND (
            structured OR forced AND (traces_tools OR helper) OR asked.call_id IN structured_ids
        ) AS is_structured,
        (list_contains(final_tools, asked.name) OR forced AND span IS NULL) IS true AS named_final,
        1::BIGINT << coalesce(choice, 0) AS choice_bit
    FROM asked
    JOIN run_summaries USING (run)
    JOIN (SELECT id, agent, tool_set_id, stopped FROM tree) AS tree USING (id)
    LEFT JOIN pairs ON pairs.request = asked.item
    LEFT JOIN answered ON answered.item = pairs.answer
    LEFT JOIN (
        -- The text is names.REFUSAL. Emitters put an exception's class before its message.
        SELECT id AS span, name, error, refused,
            starts_with(result, '"Error: refused by policy')
                OR regexp_matches(error_message, '^([\w.]*Refused(: |\(.))?Error: refused by policy') AS reads_as_refusal
        FROM facts WHERE error OR refused
    ) AS ran USING (span)
    LEFT JOIN tool_definitions AS definition ON definition.tool_set_id = tree.tool_set_id AND definition.name = asked.name
    LEFT JOIN replayed_bare AS bare
        ON bare.run = asked.run AND bare.turn = asked.turn AND bare.key = coalesce(asked.call_id, asked.name)
),
-- Each request beside the others of its model call.
in_reply AS (
    SELECT
        *,
        bit_or(choice_bit) FILTER (span IS NOT NULL OR answer IS NOT NULL OR shown_unanswered) OVER reply AS choices_taken,
        bool_or(answer IS NOT NULL) OVER reply AS any_answered,
        bool_or(hands_off(name) AND span IS NOT NULL) OVER reply AS handoff_traced,
        min(position) FILTER (hands_off(name)) OVER reply AS first_handoff,
        bool_or(is_structured OR gives_answer(name) OR named_final OR ends_agents_output) OVER reply IS true AS ends_agent
    FROM evidence
    WINDOW reply AS (PARTITION BY id)
),
decided AS (
    SELECT
        *,
        CASE
            -- A helper's request is its tool's affair. Of several candidate replies, applications take the first.
            WHEN helper AND span IS NULL OR choice_bit & coalesce(choices_taken, 1) = 0 THEN 'passed_over'
            WHEN is_structured THEN 'passed_over'
            WHEN turned_down THEN 'refused'
            WHEN span IS NOT NULL AND offered IS NOT false THEN 'executed'
            -- Some frameworks trace their refusal of an unknown tool as a failed call.
            WHEN span IS NOT NULL THEN CASE WHEN span_failed THEN 'refused' ELSE 'executed' END
            WHEN paused OR span_paused THEN 'paused'
            WHEN server THEN 'inferred'
            -- Frameworks follow one hand-off of a turn, and ignore the rest.
            WHEN hands_off(name) AND (handoff_traced OR answer IS NULL AND position > first_handoff AND turn < last_turn) THEN 'refused'
            WHEN answer IS NOT NULL THEN CASE WHEN offered IS false THEN 'refused' ELSE 'inferred' END
            WHEN hands_off(name) AND turn < last_turn THEN 'inferred'
            WHEN run_paused AND turn = last_turn THEN 'paused'
            WHEN shown_unanswered THEN 'unanswered'
            WHEN gives_answer(name) OR ends_agents_output THEN 'inferred'
            -- Our capture records every result that is sent, and counts the model calls.
            WHEN own_run AND (any_answered OR turn = last_turn AND NOT named_final) THEN 'unanswered'
            ELSE 'unknown'
        END AS outcome
    FROM in_reply
)
SELECT
    id, run, run_id, turn, position, agent, name, call_id, args, args_state, result, error, span, answer, tool_set_id,
    offered, outcome, refusal, server, follows_result, helper,
    row_number() OVER (PARTITION BY run, outcome = 'passed_over' ORDER BY turn, position)::INTEGER AS step,
    -- Nothing shows that it was passed over, so the application may have acted on it.
    outcome = 'passed_over' AND is_structured IS NOT true AND (helper OR choices_taken IS NULL) AS in_doubt,
    -- Its result was due to go to a model call that has not arrived.
    is_last AND NOT (stopped OR ends_agent) AND server IS NULL AND outcome NOT IN ('paused', 'passed_over') AS awaits_turn
FROM decided;

CREATE OR REPLACE TEMP TABLE calls AS
WITH
failed_parts AS (
    SELECT holder AS id, min(error_message) AS part_message, true AS part_failed
    FROM facts JOIN (SELECT id, holder FROM tree) USING (id) WHERE fails_tool AND error GROUP BY holder
),
-- An MCP call that needs input returns and is sent again, and its spans do not tell that from a second call.
repeats AS (
    SELECT id, true AS is_repeat FROM turns JOIN (SELECT * EXCLUDE (kind) FROM facts) USING (id)
    WHERE kind = 'tool' AND transport AND single_round IS NULL AND paused IS NOT true
    QUALIFY lag(CASE WHEN result IS NULL AND error IS NOT true THEN end_ns END) OVER (PARTITION BY run, turn, name, args ORDER BY id)
        <= start_ns
),
traced AS (
    SELECT
        turns.run, run_id, span_id, coalesce(request.turn, turns.turn) AS turn, request.position, turns.id,
        coalesce(tree.agent, run_summaries.agent) AS agent,
        -- The model's name for the tool, where the span has it with a server's prefix more or less.
        CASE
            WHEN request.name <> facts.name AND (
                handoff OR is_qualified(request.name, facts.name) OR is_qualified(facts.name, request.name)
                OR transport AND ends_with(request.name, '_' || facts.name)
            ) THEN request.name
            ELSE facts.name
        END AS name,
        coalesce(facts.call_id, request.call_id) AS call_id,
        CASE
            WHEN facts.args = request.args THEN facts.args
            WHEN handoff THEN request.args
            ELSE named_like(facts.args, request.args)
        END AS args,
        CASE WHEN handoff THEN request.args_state ELSE facts.args_state END AS args_state,
        coalesce(facts.result, request.result) AS result,
        (facts.error OR request.error OR part_failed) IS true AS error,
        coalesce(error_message, part_message) AS error_message, false AS inferred, nested, function,
        request.step AS request_step,
        (in_loop OR request.follows_result OR request.step IS NULL AND after_no_request) IS true AS turnless,
        request.step IS NULL AND is_repeat IS true AS may_be_round,
        -- With no request, it shows that the model spans do not hold them all.
        (in_model OR handoff) IS true AS was_asked_for,
        in_loop, holder,
        make_timestamp(start_ns // 1000) AS start_time, make_timestamp(end_ns // 1000) AS end_time
    FROM turns
    JOIN facts USING (id)
    JOIN (SELECT id, agent, nested, in_model, in_loop, holder FROM tree) AS tree USING (id)
    JOIN (SELECT run, run_id, agent FROM run_summaries) AS run_summaries USING (run)
    LEFT JOIN (SELECT * EXCLUDE (run_id) FROM requests) AS request ON request.span = turns.id
    LEFT JOIN failed_parts ON failed_parts.id = turns.id
    LEFT JOIN repeats ON repeats.id = turns.id
    WHERE turns.kind = 'tool' AND facts.paused IS NOT true AND facts.name IS NOT NULL
        AND refused IS NULL AND request.outcome IS DISTINCT FROM 'refused'
),
inferred AS (
    SELECT
        run, run_id, turn, position, agent, name, call_id, args, args_state, result, error, true AS inferred,
        false AS nested, step AS request_step, follows_result IS true AS turnless, false AS may_be_round
    FROM requests WHERE outcome = 'inferred'
)
SELECT
    * EXCLUDE (position, id) REPLACE (turnless OR turn = 0 AS turnless),
    -- Within one span for a whole loop, the clock is the better order.
    row_number() OVER (
        PARTITION BY run, may_be_round ORDER BY turn, CASE WHEN in_loop IS NOT true THEN position END NULLS LAST, id
    )::INTEGER AS step
FROM (FROM traced UNION ALL BY NAME FROM inferred);
