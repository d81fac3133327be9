-- The agents that had steady traffic in an environment in the week before their latest run there, and have been quiet
-- for too long since. A time in the future shows no traffic.
WITH seen AS (
    SELECT service, agent, CASE WHEN $by_environment THEN environment END AS environment, start_time,
        if(end_time > $now::TIMESTAMP, start_time, end_time) AS end_time
    FROM runs
    WHERE start_time > $watched::TIMESTAMP - INTERVAL 22 DAY AND start_time <= $now::TIMESTAMP AND {selected}
), extents AS (
    SELECT service, agent, environment, min(start_time) AS first, max(end_time) AS latest FROM seen GROUP BY ALL
), quiet AS (
    SELECT service, agent, environment, latest, $settled::TIMESTAMP - latest AS silence
    FROM extents AS own
    WHERE latest <= $settled::TIMESTAMP - $after::INTERVAL
        -- An agent that begins to name its environment has not stopped.
        AND NOT EXISTS (
            FROM extents AS named
            WHERE own.environment IS NULL AND named.environment IS NOT NULL
                AND (named.service, named.agent) IS NOT DISTINCT FROM (own.service, own.agent)
                AND named.first BETWEEN own.latest - $after::INTERVAL AND own.latest + $after::INTERVAL
        )
), week AS (
    SELECT quiet.*, start_time,
        start_time - lag(start_time) OVER (PARTITION BY quiet.service, quiet.agent, quiet.environment ORDER BY start_time) AS gap
    FROM seen JOIN quiet
        ON seen.service IS NOT DISTINCT FROM quiet.service AND seen.agent IS NOT DISTINCT FROM quiet.agent
        AND seen.environment IS NOT DISTINCT FROM quiet.environment
    WHERE start_time > latest - INTERVAL 7 DAY
), habits AS (
    SELECT service, agent, environment, latest, silence, count(*) AS runs, min(start_time) AS earliest, max(gap) AS longest_gap,
        -- The runs in the same hours as the silence, a day and a week earlier.
        count(*) FILTER (start_time + INTERVAL 1 DAY BETWEEN latest AND latest + silence) AS day_before,
        count(*) FILTER (start_time + INTERVAL 7 DAY BETWEEN latest AND latest + silence) AS week_before
    FROM week
    GROUP BY service, agent, environment, latest, silence
)
SELECT service, agent, environment, latest, runs
FROM habits
WHERE runs >= $min_runs AND latest - earliest >= $after::INTERVAL  -- one burst is not steady traffic
    AND (silence > 2 * longest_gap OR (silence < INTERVAL 1 DAY AND least(day_before, week_before) >= $min_runs))
    -- What had long been silent when the watch last looked, such as old traffic that was imported, raises no alert.
    AND latest + 2 * longest_gap + $after::INTERVAL > $watched::TIMESTAMP - INTERVAL 1 DAY
ORDER BY service, agent, environment
