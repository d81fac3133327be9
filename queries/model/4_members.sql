-- Step 4: split each trace into runs. `run` is the id of the run's first part (see `parts`).
-- Reads:  facts, tree
-- Writes: members, one row per model, tool, agent, duplicate or paused span that belongs to a run
CREATE OR REPLACE TEMP TABLE members AS
WITH
nodes AS MATERIALIZED (
    SELECT
        id, trace, tree.kind, invocation, chain, owner, missing_ancestor, under_root, scope, start_ns, end_ns, resumes,
        counted_llm_calls, len(requests) AS request_count, holder, nested,
        list_bool_or([request.structured IS NOT true FOR request IN requests]) AS asks,
        list_bool_or([request.server FOR request IN requests]) AS runs_tools,
        coalesce(handoff, false) OR coalesce(hands_off(coalesce(requests[-1].name, name)), false) AS hands_off
    FROM tree JOIN facts USING (id)
    WHERE tree.kind IN ('llm', 'tool', 'agent', 'duplicate') OR facts.paused
),
-- For each outermost agent: how its first model call begins, and how its last call ends.
contents AS (
    SELECT
        invocation AS id,
        arg_min_null(resumes, id) FILTER (kind = 'llm') AS resumes,
        arg_max_null(request_count, id) FILTER (kind = 'llm') AS request_count,
        arg_max(hands_off, id) AS hands_off
    FROM nodes WHERE kind IN ('llm', 'tool') AND invocation IS NOT NULL
    GROUP BY invocation
),
-- The parts of a trace: its outermost agents, and the calls outside them. An agent that called nothing is a run
-- only if it is all that the trace has, or if it is ours: its calls may be yet to come.
parts AS (
    SELECT
        nodes.* REPLACE (
            CASE WHEN kind = 'agent' THEN contents.resumes ELSE nodes.resumes END AS resumes,
            CASE WHEN kind = 'agent' THEN contents.request_count ELSE nodes.request_count END AS request_count,
            CASE WHEN kind = 'agent' THEN contents.hands_off ELSE nodes.hands_off END AS hands_off
        ),
        kind = 'agent' AND contents.id IS NULL AND counted_llm_calls IS NULL AS idle
    FROM nodes LEFT JOIN contents USING (id)
    WHERE id = invocation OR (invocation IS NULL AND kind IN ('llm', 'tool'))
    QUALIFY NOT idle OR (bool_and(idle) OVER (PARTITION BY trace) AND id = min(id) OVER (PARTITION BY trace))
),
-- Each part with `prior`, the last agent before it.
sequenced AS (
    SELECT
        *,
        last(CASE WHEN kind = 'agent' THEN {
            end_ns: end_ns, missing_ancestor: missing_ancestor, scope: scope, chain: chain, request_count: request_count, hands_off: hands_off
        } END IGNORE NULLS) OVER earlier AS prior,
        lag(CASE WHEN kind = 'llm' AND request_count = 0 THEN missing_ancestor END) OVER earlier AS answered_under
    FROM parts
    WINDOW earlier AS (PARTITION BY trace ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
placed AS (
    SELECT
        *,
        -- Covered: an agent span or the trace's root encloses it, and so shows that its run has ended.
        kind = 'agent' OR under_root OR coalesce(start_ns <= prior.end_ns, false) AS covered,
        -- A call after an agent's end, under a span that has not arrived: the start of another agent.
        NOT covered AND coalesce(prior IS NOT NULL AND missing_ancestor IS NOT NULL
            AND missing_ancestor IS DISTINCT FROM prior.missing_ancestor, false) AS stray
    FROM sequenced
),
-- Whether each part starts a run, or goes on with the one before it.
run_starts AS (
    SELECT
        id, trace, covered,
        CASE
            WHEN lag(id) OVER earlier IS NULL THEN true
            -- A hand-off, or a loop that goes on from the last agent's requests.
            WHEN prior.hands_off OR (resumes AND prior.request_count IS DISTINCT FROM 0) THEN false
            WHEN kind <> 'agent' THEN kind = 'llm' AND stray AND NOT lag(stray) OVER earlier
            WHEN prior IS NULL THEN answered_under IS NOT NULL AND answered_under IS DISTINCT FROM missing_ancestor
            WHEN chain = prior.chain THEN false
            -- Inside an agent whose trace is otherwise whole: a sub-agent, under a span that was lost.
            WHEN missing_ancestor IS NOT NULL AND prior.missing_ancestor IS NULL AND end_ns <= prior.end_ns THEN false
            -- The same agent, as another instrumentor saw it.
            ELSE NOT (scope <> prior.scope AND start_ns < prior.end_ns)
        END AS starts_run
    FROM placed
    WINDOW earlier AS (PARTITION BY trace ORDER BY id)
),
runs_of_parts AS MATERIALIZED (
    SELECT id AS part, trace, covered, max(id) FILTER (starts_run) OVER (PARTITION BY trace ORDER BY id) AS run FROM run_starts
),
first_runs AS (SELECT trace, min(run) AS run FROM runs_of_parts GROUP BY trace)
SELECT
    id, coalesce(own.run, first_runs.run) AS run, kind, owner, request_count, hands_off, under_root,
    holder, nested, asks, resumes OR runs_tools AS has_results,
    invocation IS NOT NULL AS in_agent, coalesce(covered, true) AS covered, own.run = first_runs.run IS NOT false AS in_first_run
FROM nodes
JOIN first_runs USING (trace)
LEFT JOIN runs_of_parts AS own ON own.part = coalesce(invocation, id)
WHERE own.run IS NOT NULL OR invocation IS NULL;
