-- The runs to judge, in batches: those that have settled or got more spans since the last time, and the runs of
-- conversations that have gone quiet since then. A run has settled when it ended, or last got a span, before $settled.
-- With a limit across runs, so are the runs that called one of its tools ($counted) up to $window after a run that
-- changed.
WITH changed AS (
    SELECT service AS changed_service, min(start_time) AS since, max(end_time) + $window::INTERVAL AS until
    FROM runs WHERE $window::INTERVAL IS NOT NULL AND landed_at > $was_landed::TIMESTAMP GROUP BY service
)
SELECT list(run_id), min(landed_at)
FROM (
    SELECT run_id, landed_at, (row_number() OVER (ORDER BY landed_at, start_time) - 1) // $batch AS batch
    FROM runs LEFT JOIN changed ON service IS NOT DISTINCT FROM changed_service
    WHERE least(end_time, landed_at) < $settled::TIMESTAMP AND (
        landed_at > $was_landed::TIMESTAMP
        OR least(end_time, landed_at) >= $was_settled::TIMESTAMP
        OR (conversation_id IS NOT NULL AND end_time >= $was_quiet::TIMESTAMP AND end_time < $quiet::TIMESTAMP)
        OR CASE WHEN end_time >= since AND start_time <= until THEN len(list_filter(executed, lambda name:
            len(list_filter($counted::VARCHAR[], lambda pattern: name LIKE pattern ESCAPE '\')) > 0)) > 0 END
    )
)
GROUP BY batch
ORDER BY batch;
