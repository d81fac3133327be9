-- Step 5: number each run's model calls (its turns), and place each tool span among them by the clock.
-- Reads:  facts, members
-- Writes: turns, one row per model or tool span
--         asked, one row per tool request in a model's reply
--         answered, one row per tool result in a model's input
--         updates facts.paused
CREATE OR REPLACE TEMP TABLE turns AS
WITH
calls AS MATERIALIZED (SELECT id, run, kind, owner, request_count FROM members WHERE kind IN ('llm', 'tool')),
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
    id, run, kind, turn,
    -- The turn whose requests this span most likely serves: the last that asked for anything, in the same agent.
    coalesce(
        max(turn) FILTER (request_count > 0) OVER (PARTITION BY run, owner ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
        max(turn) FILTER (request_count > 0) OVER (PARTITION BY run ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    ) AS asking_turn
FROM numbered;

-- A call with no result was a pause if the run stopped there, or if the same call then ran to its end.
UPDATE facts SET paused = true
WHERE unfinished AND result IS NULL AND error IS NOT true AND id IN (
    SELECT id FROM turns JOIN facts USING (id)
    WHERE run IN (SELECT run FROM turns JOIN facts USING (id) WHERE unfinished)
    QUALIFY turn = max(turn) OVER (PARTITION BY run) AND turn > 0
        OR end_ns <= max(start_ns) FILTER (unfinished IS NOT true) OVER (PARTITION BY run, turn, name, args)
);

CREATE OR REPLACE TEMP TABLE asked AS
SELECT list_item(id, position) AS item, * EXCLUDE (request), unnest(request)
FROM (
    SELECT id, run, turn, unnest(requests) AS request, generate_subscripts(requests, 1) AS position
    FROM turns JOIN (SELECT id, requests FROM facts WHERE len(requests) > 0) USING (id)
);

CREATE OR REPLACE TEMP TABLE answered AS
SELECT list_item(id, position) AS item, * EXCLUDE (answer), unnest(answer)
FROM (
    SELECT id, run, turn, asking_turn, resumes, unnest(answers) AS answer, generate_subscripts(answers, 1) AS position
    FROM turns JOIN (SELECT id, resumes, answers FROM facts WHERE len(answers) > 0) USING (id)
)
-- An older result matters only if it answers the turn that last asked.
WHERE answer.fresh IS NOT false OR (run, asking_turn, answer.call_id) IN (SELECT (run, turn, call_id) FROM asked);
