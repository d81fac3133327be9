-- The five commonest tool paths of each agent and intent, with the share of its runs that took each.
-- Only complete runs whose calls were recorded whole are counted: a run with a gap would show a path that nobody took.
SELECT service, agent, intent,
    if(len(executed) = 0, '(no tool)', array_to_string(executed, ' > ')) AS path,
    count(*) AS runs,
    round(100 * count(*) / sum(count(*)) OVER same_intent, 1) AS percent,
    arg_max(run_id, start_time) AS latest_run
FROM runs
WHERE complete AND calls_recorded = 'whole'
GROUP BY service, agent, intent, executed
WINDOW same_intent AS (PARTITION BY service, agent, intent)
QUALIFY row_number() OVER (same_intent ORDER BY count(*) DESC, executed) <= 5
ORDER BY service, agent, intent, runs DESC, path;
