-- Every trace, in slices of about $bytes.
CREATE OR REPLACE TEMP TABLE slices AS
SELECT
    trace_id, first_landed_at, landed_at,
    sum(size) OVER (ORDER BY first_landed_at, trace_id ROWS UNBOUNDED PRECEDING) // $bytes AS slice
FROM (
    SELECT trace_id, min(landed_at) AS first_landed_at, max(landed_at) AS landed_at, sum(size) AS size
    FROM (
        SELECT trace_id, landed_at, strlen(attributes) + strlen(events) + $overhead AS size FROM spans
        UNION ALL
        SELECT trace_id, landed_at, strlen(attributes) + $overhead FROM log_events
    )
    GROUP BY trace_id
)
