-- Health: arguments that are not JSON, or break the schema that was offered with the tool.
-- Python has judged the values of check/ask_invalid_args.sql.
SELECT health_contract(), [unit], 'fail', format('the arguments of {} are not JSON', clipped(name, 100)) AS cause,
    format('{} (got {})', cause, clipped(args::VARCHAR, 60))
FROM tool_requests JOIN check_runs USING (run_id, landed_at)
WHERE args_state = 'invalid' AND outcome <> 'paused'
UNION ALL
SELECT health_contract(), units, verdict, cause, message FROM check_answered WHERE verdict = 'fail'
