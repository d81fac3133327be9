-- Calls that a run made again with the same arguments: polling, a loop, or a side effect done twice.
-- Retries of a failed call are left out, and so are arguments that were masked or cut, as those may differ.
SELECT service, name AS tool,
    count(DISTINCT run_id) AS runs,
    sum(calls - 1) AS repeats,
    arg_max(run_id, calls) AS worst_run
FROM (
    SELECT run_id, name, count(*) AS calls
    FROM tool_calls
    WHERE args_state = 'whole' AND error IS NOT true
    GROUP BY run_id, name, args
    HAVING calls > 1
)
JOIN runs USING (run_id)
GROUP BY service, name
ORDER BY repeats DESC, service, tool;
