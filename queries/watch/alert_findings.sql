-- The kinds of failure, waived or not, that one agent's runs had under a contract in a span of time.
SELECT DISTINCT environment, verdict, coalesce(cause, message) AS cause
FROM findings
WHERE verdict <> 'unknown' AND severity = 'error' AND contract = $contract
    AND service IS NOT DISTINCT FROM $service::VARCHAR AND agent IS NOT DISTINCT FROM $agent::VARCHAR
    AND start_time BETWEEN $since::TIMESTAMP AND $until::TIMESTAMP
ORDER BY ALL
