-- The tools that fail, most failures first, each with its commonest error.
-- A call that is only inferred from its result may not say how it went. Those are `unknown`, and not in the percentage.
SELECT service, name AS tool,
    count(*) AS calls,
    count(*) FILTER (error) AS failures,
    count(*) FILTER (error IS NULL) AS unknown,
    round(100 * failures / count(error), 1) AS percent,
    mode(error_message) FILTER (error) AS commonest_error,
    arg_max(run_id, runs.start_time) FILTER (error) AS latest_run
FROM tool_calls JOIN runs USING (run_id)
GROUP BY service, name
HAVING failures > 0
ORDER BY failures DESC, service, tool;
