-- What `toolcheck replay` feeds to the guard, in the order in which it happened: for each run a row of the kind 'run',
-- then its calls, and its requests that only their text shows as refused. Runs that are not selected are here, and not
-- judged, when they may bear on one that is: those of its conversation, and those up to $lookback before it.
WITH selected AS MATERIALIZED (
    SELECT run_id, service, conversation_id, start_time, end_time FROM runs WHERE {selected}
),
covered AS MATERIALIZED (
    SELECT *, run_id IN (SELECT run_id FROM selected) AS is_judged,
        if(conversation_id IS NULL, run_id, to_json([service, conversation_id])::VARCHAR) AS conversation,
        complete AND calls_recorded = 'whole' AS is_whole
    FROM runs
    WHERE run_id IN (SELECT run_id FROM selected)
        OR hash(service, conversation_id) IN (SELECT hash(service, conversation_id) FROM selected WHERE conversation_id IS NOT NULL)
        OR end_time > (SELECT min(start_time) FROM selected) - $lookback::INTERVAL
            AND start_time <= (SELECT max(end_time) FROM selected)
),
said AS (
    SELECT run_id, list({turn: turn, text: text, replayed: replayed} ORDER BY position) AS said
    FROM user_messages SEMI JOIN covered USING (run_id, landed_at) GROUP BY run_id
),
steps AS (
    SELECT 'run' AS kind, run_id, start_time, -1 AS turn, is_judged, is_whole, complete, service, agent, intent, model, input,
        attributes::VARCHAR AS attributes, labels_whole, earlier_turns, said, 'toolcheck.untimed' IN emitters AS untimed
    FROM covered LEFT JOIN said USING (run_id)
    UNION ALL BY NAME
    SELECT 'call' AS kind, run_id, start_time, turn, request_step, step, turnless OR nested AS by_code, name, agent,
        args::VARCHAR AS args, args_state, result::VARCHAR AS result, error IS true AS failed
    FROM tool_calls SEMI JOIN covered USING (run_id, landed_at)
    UNION ALL BY NAME
    SELECT 'refusal' AS kind, run_id, turn, step AS request_step, name, agent, args::VARCHAR AS args, args_state
    FROM tool_requests SEMI JOIN covered USING (run_id, landed_at) WHERE refusal = 'text'
),
placed AS (
    -- A refusal follows the calls of the requests before it.
    SELECT *, coalesce(max(step) OVER (PARTITION BY run_id ORDER BY turn, request_step NULLS LAST, step), 0) AS step_before
    FROM steps
),
numbered AS (
    SELECT *, row_number() OVER (PARTITION BY run_id ORDER BY coalesce(step, step_before), step IS NULL, turn, request_step) AS place
    FROM placed
),
timed AS (
    -- The model's order within a run outranks the clock.
    SELECT *, epoch(max(start_time) OVER (PARTITION BY run_id ORDER BY place)) AS seconds,
        min(start_time) FILTER (kind = 'run') OVER (PARTITION BY run_id) AS run_start
    FROM numbered JOIN (SELECT run_id, conversation FROM covered) USING (run_id)
)
SELECT * EXCLUDE (start_time, run_start, step_before, request_step),
    place = max(place) OVER (PARTITION BY run_id) AS ends_run,
    row_number() OVER (PARTITION BY conversation ORDER BY seconds DESC, run_start DESC, run_id DESC, place DESC) = 1
        AS ends_conversation
FROM timed
ORDER BY seconds, run_start, run_id, place
