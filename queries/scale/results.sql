-- The rows of check/results.sql for one share, with what puts those of all shares in the same order.
SELECT 'result' AS kind, text, epoch_us(start_time) AS start_us, run_id, place
FROM (SELECT rowid AS place, text, text ->> 'run_id' AS run_id FROM share_results AS results(text))
JOIN runs USING (run_id)
