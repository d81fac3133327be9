-- The runs to judge, in batches: those that have settled or got more spans since the last time, and the runs of
-- conversations that have gone quiet since then. A run has settled when it ended, or last got a span, before $settled.
SELECT list(run_id), min(landed_at)
FROM (
    SELECT run_id, landed_at, (row_number() OVER (ORDER BY landed_at, start_time) - 1) // $batch AS batch
    FROM runs
    WHERE least(end_time, landed_at) < $settled::TIMESTAMP AND (
        landed_at > $was_landed::TIMESTAMP
        OR least(end_time, landed_at) >= $was_settled::TIMESTAMP
        OR (conversation_id IS NOT NULL AND end_time >= $was_quiet::TIMESTAMP AND end_time < $quiet::TIMESTAMP)
    )
)
GROUP BY batch
ORDER BY batch;
