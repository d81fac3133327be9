-- When a contract began to fail: its first failure since the last earlier window that would have raised no alert.
WITH windows AS (
    SELECT
        time_bucket($window::INTERVAL, start_time, $since::TIMESTAMP) AS begins,
        min(start_time) FILTER (verdict = 'fail' AND severity = 'error') AS first_failure,
        count(*) FILTER (verdict = 'fail' AND severity = 'error') > $tolerate::DOUBLE * count(*) AS failing
    FROM verdicts
    WHERE verdict <> 'unknown' AND start_time < $since::TIMESTAMP AND contract = $contract
        AND service IS NOT DISTINCT FROM $service::VARCHAR AND agent IS NOT DISTINCT FROM $agent::VARCHAR
        AND ($pooled OR environment IS NOT DISTINCT FROM $environment::VARCHAR)
    GROUP BY ALL
)
SELECT min(first_failure) FROM windows
WHERE begins > (SELECT coalesce(max(begins), '-infinity') FROM windows WHERE NOT failing)
