-- The stored spans that `unread` names, in slices of about $kib with their log events, and where their rows are.
CREATE OR REPLACE TEMP TABLE span_slices AS
WITH logs AS (
    SELECT trace_id, span_id, sum(size) AS log_size, min(rowid) AS first_log, max(rowid) AS last_log
    FROM padded_log_events WHERE size > 0 AND landed_at >= $since
    GROUP BY ALL
)
SELECT
    trace_id, span_id, place, landed_at, first_log, last_log,
    sum(size + coalesce(log_size, 0)) OVER (ORDER BY place ROWS UNBOUNDED PRECEDING) // $kib AS slice
FROM (SELECT trace_id, span_id, rowid AS place, landed_at, size FROM padded_spans WHERE size > 0 AND landed_at >= $since)
SEMI JOIN unread USING (trace_id, span_id)
LEFT JOIN logs USING (trace_id, span_id)
ORDER BY place
