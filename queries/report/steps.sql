-- For comparing runs: each of $run_ids (commas between; NULL for all) as JSON, with the sides that are recorded whole.
-- Calls are marked as failed only if $errors.
WITH chosen AS MATERIALIZED (
    SELECT run_id, start_time, input, incomplete_reason, requests_recorded, calls_recorded
    FROM runs WHERE $run_ids::VARCHAR IS NULL OR list_contains(string_split($run_ids::VARCHAR, ','), run_id)
), steps AS (
    SELECT run_id, true AS asked, step, name, args, NULL AS function, false AS failed
    FROM tool_requests WHERE outcome <> 'paused' AND refusal IS DISTINCT FROM 'unrequested'
    UNION ALL
    SELECT run_id, false, step, name, args, function, $errors AND error IS TRUE FROM tool_calls
), sides AS (
    SELECT chosen.*,
        list({tool: name, args: args} ORDER BY step) FILTER (asked) AS requests,
        list({tool: name, args: args, function: function, failed: failed} ORDER BY step) FILTER (NOT asked) AS calls
    FROM chosen LEFT JOIN steps USING (run_id)
    GROUP BY ALL
)
SELECT to_json({
    run_id: run_id, input: input, incomplete_reason: incomplete_reason,
    requests: CASE WHEN requests_recorded = 'whole' THEN coalesce(requests, []) END,
    calls: CASE WHEN calls_recorded = 'whole' THEN coalesce(calls, []) END
})
FROM sides ORDER BY start_time, run_id
