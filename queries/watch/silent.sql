-- The agents that had steady traffic in the week before their latest run, and have been quiet for too long since.
WITH seen AS (
    SELECT service, agent, start_time, least(end_time, $now::TIMESTAMP) AS end_time
    FROM runs
    WHERE start_time > $watched::TIMESTAMP - INTERVAL 22 DAY AND start_time <= $now::TIMESTAMP
), quiet AS (
    SELECT service, agent, max(end_time) AS latest, $settled::TIMESTAMP - latest AS silence
    FROM seen
    GROUP BY service, agent
    HAVING max(end_time) <= $settled::TIMESTAMP - $after::INTERVAL
), week AS (
    SELECT quiet.*, start_time,
        start_time - lag(start_time) OVER (PARTITION BY quiet.service, quiet.agent ORDER BY start_time) AS gap
    FROM seen JOIN quiet
        ON seen.service IS NOT DISTINCT FROM quiet.service AND seen.agent IS NOT DISTINCT FROM quiet.agent
    WHERE start_time > latest - INTERVAL 7 DAY
), habits AS (
    SELECT service, agent, latest, silence, count(*) AS runs, min(start_time) AS earliest, max(gap) AS longest_gap,
        -- The runs in the same hours as the silence, a day and a week earlier.
        count(*) FILTER (start_time + INTERVAL 1 DAY BETWEEN latest AND latest + silence) AS day_before,
        count(*) FILTER (start_time + INTERVAL 7 DAY BETWEEN latest AND latest + silence) AS week_before
    FROM week
    GROUP BY service, agent, latest, silence
)
SELECT service, agent, latest, runs
FROM habits
WHERE runs >= $min_runs AND latest - earliest >= $after::INTERVAL  -- one burst is not steady traffic
    AND (silence > 2 * longest_gap OR (silence < INTERVAL 1 DAY AND least(day_before, week_before) >= $min_runs))
    -- What had long been silent when the watch last looked, such as old traffic that was imported, raises no alert.
    AND latest + 2 * longest_gap + $after::INTERVAL > $watched::TIMESTAMP - INTERVAL 1 DAY
ORDER BY service, agent
