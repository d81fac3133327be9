-- Step 9: store what the user said to each run's outermost agent. What a sub-agent is told, a model wrote.
-- Reads:  facts, tree, members, turns, run_summaries, requests, calls, arrivals
-- Writes: user_messages, one row per message, or per stretch of messages whose text is not known
INSERT INTO user_messages BY NAME
WITH
-- The model calls of the outermost agents that made any. A guard's call beside an agent is not one of them.
outermost AS (
    SELECT id, run, turn, agent
    FROM turns JOIN (SELECT id, agent, depth FROM tree WHERE kind = 'llm' AND NOT in_tool) USING (id)
    QUALIFY rank() OVER (PARTITION BY run ORDER BY depth = 0, depth) = 1
),
inputs AS (
    SELECT
        run, turn, lag(turn) OVER in_order AS previous_turn,
        -- A later agent's "user" may be the agent before it.
        agent IS NOT DISTINCT FROM first_value(agent) OVER in_order AS same_agent,
        CASE WHEN lossy IS NOT true THEN said END AS said,
        CASE WHEN lossy IS NOT true THEN said_earlier END AS said_earlier
    FROM outermost JOIN (SELECT id, lossy, said, said_earlier FROM facts) USING (id)
    WINDOW in_order AS (PARTITION BY run ORDER BY turn)
),
-- Turns whose tools' results did not go back as results, and so may have gone back as the user's text.
unanswered AS (
    SELECT run, turn AS previous_turn FROM requests WHERE answer IS NULL AND server IS NULL AND outcome NOT IN ('paused', 'passed_over')
    UNION
    SELECT run, turn FROM calls WHERE request_step IS NULL AND NOT nested
),
questions AS (
    SELECT run, arg_min_null(input, id) AS question FROM members JOIN facts USING (id)
    WHERE members.kind = 'agent' AND owner IS NULL GROUP BY run
),
lists AS (
    SELECT
        run, 0 AS turn, coalesce(said_earlier, [NULL]) AS earlier,
        CASE WHEN said IS NULL OR said = [NULL] THEN [question] ELSE said END AS newer
    FROM run_summaries
    LEFT JOIN (FROM inputs WHERE previous_turn IS NULL) USING (run)
    LEFT JOIN questions USING (run)
    UNION ALL
    SELECT run, turn, [], CASE WHEN same_agent AND unanswered.run IS NULL AND said IS NOT NULL THEN said ELSE [NULL] END
    FROM inputs LEFT JOIN unanswered USING (run, previous_turn)
    WHERE previous_turn IS NOT NULL AND len(said) IS DISTINCT FROM 0
),
messages AS (
    SELECT *, place <= earlier_count AS replayed
    FROM (
        SELECT run, turn, len(earlier) AS earlier_count, unnest(earlier || newer) AS text, generate_subscripts(earlier || newer, 1) AS place
        FROM lists
    )
    -- One row stands for a whole stretch of unknown messages.
    QUALIFY text IS NOT NULL OR lag((text, replayed)) OVER (PARTITION BY run ORDER BY turn, place) IS DISTINCT FROM (text, replayed)
)
SELECT run_id, row_number() OVER (PARTITION BY run ORDER BY turn, place) AS position, turn, text, replayed, landed_at
FROM messages JOIN run_summaries USING (run) JOIN arrivals ON trace_id = run_id[:32]
ORDER BY run, position;
