-- One run's requests and calls in order, or with $conversation those of its whole conversation.
WITH members AS (
    SELECT runs.*, row_number() OVER (ORDER BY runs.start_time, runs.run_id) AS position
    FROM runs, (SELECT service, conversation_id FROM runs WHERE run_id = $run_id) AS own
    WHERE runs.run_id = $run_id
        OR ($conversation AND runs.conversation_id = own.conversation_id AND runs.service IS NOT DISTINCT FROM own.service)
), sides AS (
    SELECT 'requests' AS side, run_id, landed_at, step, turn, name, args, args_state
    FROM tool_requests WHERE outcome <> 'paused' AND refusal IS DISTINCT FROM 'unrequested'
    UNION ALL
    SELECT 'calls', run_id, landed_at, step, turn, name, args, args_state FROM tool_calls
)
SELECT
    (SELECT bool_or(requested IS NOT NULL) FROM members) AS has_requests,
    (SELECT bool_or(executed IS NOT NULL) FROM members) AS has_calls,
    list({side: side, "use": {name: name, turn: turn, args: args::VARCHAR, state: args_state}} ORDER BY position, step) AS steps
FROM (
    -- Turns are numbered through the conversation. NULL stands for no recorded model call.
    SELECT side, position, step, name, args, args_state,
        CASE WHEN sides.turn > 0 THEN dense_rank() OVER (ORDER BY position, sides.turn) END AS turn
    FROM sides JOIN members USING (run_id, landed_at)
)
