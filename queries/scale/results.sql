-- The rows of check/results.sql for one shard, with what puts those of all shards in the same order.
SELECT 'result' AS kind, text, epoch_us(start_time) AS start_us, run_id, place
FROM (SELECT rowid AS place, text, text ->> 'run_id' AS run_id FROM shard_results AS results(text))
JOIN runs USING (run_id)
