-- Step 5: number each run's model calls (its turns), and place each tool span among them by the clock.
-- Reads:  facts, members
-- Writes: turns, one row per model or tool span
--         asked, one row per tool request in a model's reply
--         answered, one row per tool result in a model's input, or in a later reply of the provider that ran it
--         updates facts.paused and facts.refused
CREATE OR REPLACE TEMP TABLE turns AS
WITH
-- A model call that a tool makes for itself is a helper: it keeps a number, but is no turn of the agent. Where the
-- tool holds a whole loop, its model calls are turns.
calls AS MATERIALIZED (
    SELECT
        id, run, kind, owner, holder,
        kind = 'llm' AND nested AND NOT coalesce(
            bool_or(kind = 'tool' OR has_results) OVER beside
                OR min(id) FILTER (asks) OVER beside < max(id) FILTER (kind = 'llm') OVER beside,
            false
        ) AS helper,
        request_count
    FROM members WHERE kind IN ('llm', 'tool')
    WINDOW beside AS (PARTITION BY run, holder)
),
-- Our own numbers beat the clock, where they are all there.
own_numbers AS (
    SELECT unnest(list(id)) AS id, unnest(list(numbered_turn)) AS turn
    FROM calls JOIN (SELECT id, numbered_turn FROM facts) USING (id)
    WHERE kind = 'llm' AND run IN (SELECT run FROM members JOIN facts USING (id) WHERE counted_llm_calls > 1)
    GROUP BY run HAVING count(DISTINCT numbered_turn) = count(*) AND max(numbered_turn) = count(*) AND min(numbered_turn) = 1
),
numbered AS (
    SELECT calls.*, coalesce(own_numbers.turn, sum((kind = 'llm')::INTEGER) OVER so_far)::INTEGER AS turn
    FROM calls LEFT JOIN own_numbers USING (id)
    -- A filtered count over this window would take quadratic time.
    WINDOW so_far AS (PARTITION BY run ORDER BY id ROWS UNBOUNDED PRECEDING)
)
SELECT
    id, run, kind, helper,
    -- A tool span follows the last model call of its own level, whatever earlier tools did inside themselves.
    CASE WHEN kind = 'tool' THEN coalesce(
        max(numbered.turn) FILTER (kind = 'llm') OVER on_its_level, max(numbered.turn) FILTER (kind = 'llm' AND NOT helper) OVER in_run, 0
    ) ELSE numbered.turn END AS turn,
    -- That model call has no request on record, so it asked in text, or code made the call.
    max(numbered.turn) FILTER (request_count = 0) OVER on_its_level = max(numbered.turn) FILTER (kind = 'llm') OVER on_its_level
        AS after_no_request,
    kind = 'llm' AND NOT helper AND numbered.turn = max(numbered.turn) FILTER (kind = 'llm') OVER (PARTITION BY run, holder) AS is_last,
    -- The turn whose requests this span most likely serves: the last that asked for anything, in the same agent.
    coalesce(
        max(numbered.turn) FILTER (request_count > 0 AND NOT helper) OVER in_agent,
        max(numbered.turn) FILTER (request_count > 0 AND NOT helper) OVER in_run
    ) AS asking_turn
FROM numbered
WINDOW
    in_run AS (PARTITION BY run ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
    in_agent AS (PARTITION BY run, owner ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
    on_its_level AS (PARTITION BY run, holder ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING);

UPDATE facts SET refused = true WHERE kind = 'tool' AND id IN (SELECT parent FROM facts WHERE refused AND kind = 'other');

-- A call with no result was a pause if the run stopped there, or if the same call then ran to its end.
UPDATE facts SET paused = true
WHERE unfinished AND result IS NULL AND error IS NOT true AND id IN (
    SELECT id FROM turns JOIN facts USING (id)
    WHERE run IN (SELECT run FROM turns JOIN facts USING (id) WHERE unfinished)
    QUALIFY turn = max(turn) FILTER (NOT helper) OVER (PARTITION BY run) AND turn > 0
        OR end_ns <= max(start_ns) FILTER (unfinished IS NOT true) OVER (PARTITION BY run, turn, name, args)
);

CREATE OR REPLACE TEMP TABLE asked AS
SELECT list_item(id, position) AS item, * EXCLUDE (request), unnest(request)
FROM (
    SELECT id, run, turn, helper, is_last, unnest(requests) AS request, generate_subscripts(requests, 1) AS position
    FROM turns JOIN (SELECT id, requests FROM facts WHERE len(requests) > 0) USING (id)
);

CREATE OR REPLACE TEMP TABLE answered AS
SELECT list_item(id, position) AS item, * EXCLUDE (answer), unnest(answer)
FROM (
    SELECT
        id, run, turn, asking_turn, unnest(results) AS answer, generate_subscripts(results, 1) AS position, resumes
    FROM turns JOIN (SELECT id, resumes, list_concat(answers, late_answers) AS results FROM facts) USING (id)
    WHERE len(results) > 0
)
-- An older result matters only if it answers the turn that last asked.
WHERE answer.fresh IS NOT false OR (run, asking_turn, answer.call_id) IN (SELECT (run, turn, call_id) FROM asked);
