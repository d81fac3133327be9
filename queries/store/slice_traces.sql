-- The traces in `touched` with the size of their facts, in slices of about $bytes, in the order in which they came.
CREATE OR REPLACE TEMP TABLE trace_slices AS
SELECT
    trace_id, first_landed_at, landed_at, is_new, size,
    sum(size) OVER (ORDER BY first_landed_at, trace_id ROWS UNBOUNDED PRECEDING) // $bytes AS slice
FROM touched
JOIN (SELECT trace_id, sum(size) AS size FROM span_facts WHERE landed_at >= $since GROUP BY trace_id) USING (trace_id)
