-- Step 7: decide what became of each request, and put the calls in the model's order.
-- Reads:  facts, tree, members, turns, asked, answered, pairs, tool_definitions
-- Writes: run_summaries, one row per run
--         requests, one row per tool request
--         calls, one row per tool that ran: a tool span, or a request whose result shows that it ran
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
            coalesce(list(turn) FILTER (members.kind = 'llm' AND stops_for_tools AND requests IS NULL), [])
        ) AS traces_tools,
    arg_max(request_count, turn) FILTER (members.kind = 'llm') > 0 AS ends_asking,
    max(turn) FILTER (members.kind = 'llm' AND answers IS NOT NULL) AS last_input_turn,
    coalesce(max(end_ns) FILTER (paused) >= coalesce(max(start_ns) FILTER (members.kind = 'llm'), 0), false) AS paused,
    list({call_id: call_id, name: name}) FILTER (members.kind = 'tool' AND paused) AS paused_tools,
    coalesce(
        arg_min(top_agent, id) FILTER (members.kind = 'agent'), arg_min(name, id) FILTER (members.kind = 'agent'),
        arg_min(top_agent, id)
    ) AS agent
FROM members
JOIN facts USING (id)
JOIN (SELECT id, top_agent FROM tree) USING (id)
LEFT JOIN (SELECT id, turn FROM turns) USING (id)
GROUP BY run;

CREATE OR REPLACE TEMP TABLE requests AS
SELECT
    asked.* EXCLUDE (error, result), run_id, span, answer, tree.tool_set_id,
    coalesce(tree.agent, run_summaries.agent) AS agent,
    row_number() OVER (PARTITION BY asked.run ORDER BY asked.turn, asked.position)::INTEGER AS step,
    coalesce(asked.error, answered.error) AS error,
    coalesce(asked.result, answered.result) AS result,
    CASE
        WHEN definition.name IS NOT NULL THEN true
        -- Emitters often leave hand-offs and the provider's own tools out of the list.
        WHEN tree.tool_set_id IS NOT NULL AND server IS NULL AND asked.paused IS NULL AND NOT hands_off(asked.name) THEN false
    END AS offered,
    CASE
        WHEN ran.refused THEN 'refused'
        WHEN span IS NOT NULL AND offered IS NOT false THEN 'executed'
        -- Some frameworks trace their refusal of an unknown tool as a failed call.
        WHEN span IS NOT NULL THEN CASE WHEN ran.error AND ran.name = asked.name THEN 'refused' ELSE 'executed' END
        WHEN asked.paused THEN 'paused'
        WHEN len([
            tool FOR tool IN paused_tools IF tool.name = asked.name AND coalesce(tool.call_id = asked.call_id, true)
        ]) > 0 THEN 'paused'
        WHEN server THEN 'inferred'
        WHEN answer IS NOT NULL THEN CASE WHEN offered IS false THEN 'refused' ELSE 'inferred' END
        WHEN hands_off(asked.name) AND asked.turn < llm_calls THEN 'inferred'
        WHEN run_summaries.paused AND asked.turn = llm_calls THEN 'paused'
        WHEN traces_tools OR last_input_turn > asked.turn OR asked.turn = llm_calls THEN 'unanswered'
        ELSE 'unknown'
    END AS outcome
FROM asked
JOIN run_summaries USING (run)
JOIN (SELECT id, agent, tool_set_id FROM tree) AS tree USING (id)
LEFT JOIN pairs ON pairs.request = asked.item
LEFT JOIN answered ON answered.item = pairs.answer
LEFT JOIN (SELECT id AS span, name, error, refused FROM facts WHERE error OR refused) AS ran USING (span)
LEFT JOIN tool_definitions AS definition ON definition.tool_set_id = tree.tool_set_id AND definition.name = asked.name;

CREATE OR REPLACE TEMP TABLE calls AS
WITH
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
        coalesce(facts.error, false) OR coalesce(request.error, false) AS error,
        error_message, false AS inferred, nested, function, request.step AS request_step,
        make_timestamp(start_ns // 1000) AS start_time, make_timestamp(end_ns // 1000) AS end_time
    FROM turns
    JOIN facts USING (id)
    JOIN (SELECT id, agent, nested FROM tree) AS tree USING (id)
    JOIN (SELECT run, run_id, agent FROM run_summaries) AS run_summaries USING (run)
    LEFT JOIN (SELECT * EXCLUDE (run_id) FROM requests) AS request ON request.span = turns.id
    WHERE turns.kind = 'tool' AND facts.paused IS NOT true AND facts.name IS NOT NULL
        AND refused IS NULL AND request.outcome IS DISTINCT FROM 'refused'
),
inferred AS (
    SELECT
        run, run_id, turn, position, agent, name, call_id, args, args_state, result, error, true AS inferred,
        false AS nested, step AS request_step
    FROM requests WHERE outcome = 'inferred'
)
SELECT * EXCLUDE (position, id), row_number() OVER (PARTITION BY run ORDER BY turn, position NULLS LAST, id)::INTEGER AS step
FROM (FROM traced UNION ALL BY NAME FROM inferred);
