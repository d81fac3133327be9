-- The ends of the windows to look at: those in which a tenth or more of some agent's runs are new since the last look.
WITH looked AS (
    SELECT window_end, max(looked_at) AS looked_at FROM drift_looks GROUP BY window_end
), windows AS (
    SELECT service, agent, environment, landed_at,
        time_bucket($window::INTERVAL, start_time, TIMESTAMP '1970-01-01') + $window::INTERVAL AS window_end
    FROM runs
    WHERE start_time >= $since::TIMESTAMP AND start_time < $until::TIMESTAMP
)
SELECT DISTINCT window_end
FROM windows LEFT JOIN looked USING (window_end)
GROUP BY window_end, service, agent, environment
HAVING 10 * count(*) FILTER (looked_at IS NULL OR landed_at > looked_at) >= count(*)
ORDER BY window_end;
