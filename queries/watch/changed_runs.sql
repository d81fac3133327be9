-- The runs that had not settled at a checkpoint or got more spans since, and the runs of conversations that have gone
-- quiet since. A run settles some time after it ended, or last got a span.
-- With a limit across runs, also those that called one of its tools ($counted) up to $window after a run that changed.
WITH changed AS (
    SELECT service AS changed_service, min(start_time) AS since, max(end_time) + $window::INTERVAL AS until
    FROM runs WHERE $window::INTERVAL IS NOT NULL AND landed_at > $was_landed::TIMESTAMP GROUP BY service
)
SELECT runs.*
FROM runs LEFT JOIN changed ON service IS NOT DISTINCT FROM changed_service
WHERE landed_at > $was_landed::TIMESTAMP
    OR least(end_time, landed_at) >= $was_settled::TIMESTAMP
    OR (conversation_id IS NOT NULL AND end_time >= $was_quiet::TIMESTAMP AND end_time < $quiet::TIMESTAMP)
    OR CASE WHEN end_time >= since AND start_time <= until THEN len(list_filter(executed, lambda name:
        len(list_filter($counted::VARCHAR[], lambda pattern: name LIKE pattern ESCAPE '\')) > 0)) > 0 END
