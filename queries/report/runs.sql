-- `toolcheck runs --format json`: one object for each run in `listed` from $first to $last.
WITH
chosen AS MATERIALIZED (FROM listed WHERE place BETWEEN $first AND $last),
requests AS (
    SELECT run_id, list({name: name, args: args, turn: turn, outcome: outcome} ORDER BY step) AS steps
    FROM tool_requests SEMI JOIN chosen USING (run_id) GROUP BY run_id
),
calls AS (
    SELECT run_id, list(
        {name: name, args: args, error: error, inferred: inferred, turn: turn, agent: agent, function: function}
        ORDER BY step
    ) AS steps
    FROM tool_calls SEMI JOIN chosen USING (run_id) GROUP BY run_id
)
SELECT run_id, to_json({
    run_id: run_id, trace_id: trace_id, service: service, agent: agent, intent: intent,
    conversation_id: conversation_id,
    start_time: strftime(start_time, '%Y-%m-%dT%H:%M:%S.%fZ'), end_time: strftime(end_time, '%Y-%m-%dT%H:%M:%S.%fZ'),
    complete: complete, incomplete_reason: incomplete_reason, llm_calls: llm_calls,
    requested: CASE WHEN requested IS NOT NULL THEN coalesce(requests.steps, []) END,
    executed: CASE WHEN executed IS NOT NULL THEN coalesce(calls.steps, []) END,
    requests_recorded: requests_recorded, calls_recorded: calls_recorded
})
FROM chosen JOIN runs USING (run_id) LEFT JOIN requests USING (run_id) LEFT JOIN calls USING (run_id)
ORDER BY place
