-- The environment that an alert with none is likeliest of: the agent's busiest that has one of its example runs,
-- or failing that, its busiest. No row if the agent has no run left since the alert's window began.
SELECT environment
FROM runs
WHERE service IS NOT DISTINCT FROM $service::VARCHAR AND agent IS NOT DISTINCT FROM $agent::VARCHAR
    AND start_time >= $window_start
GROUP BY environment
ORDER BY bool_or(list_contains($examples::VARCHAR[], run_id)) DESC, count(*) DESC, environment
LIMIT 1
