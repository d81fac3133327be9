-- For each environment of an agent that went silent at $latest: its runs in the week before, and whether it has run since.
SELECT environment, count(*) FILTER (start_time <= $latest::TIMESTAMP),
    bool_or(if(end_time > $now::TIMESTAMP, start_time, end_time) > $latest::TIMESTAMP)
FROM runs
WHERE service IS NOT DISTINCT FROM $its_service::VARCHAR AND agent IS NOT DISTINCT FROM $its_agent::VARCHAR
    AND start_time > $latest::TIMESTAMP - INTERVAL 7 DAY AND start_time <= $now::TIMESTAMP AND {selected}
GROUP BY environment
ORDER BY environment
