-- Runs over time for the $most busiest agents, by release and by model.
WITH counted AS (
    SELECT service, agent, bucket_of(start_time, $origin, $step_us) AS bucket, service_version, model,
        count(*) AS runs, min(start_time) AS first
    FROM page_runs GROUP BY ALL
), busiest AS (
    SELECT service, agent, sum(runs) AS total, count(*) OVER () AS agents
    FROM counted GROUP BY service, agent ORDER BY total DESC, service, agent LIMIT $most
)
SELECT named(counted.service) AS service, named(counted.agent) AS agent, agents,
    bucket, service_version AS release, model, runs, first
FROM counted JOIN busiest
    ON counted.service IS NOT DISTINCT FROM busiest.service AND counted.agent IS NOT DISTINCT FROM busiest.agent
ORDER BY total DESC, 1, 2, first
