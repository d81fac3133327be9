-- The traces that a landing touches, and when each was first seen.
CREATE OR REPLACE TEMP TABLE arrivals AS
WITH touched AS (SELECT unnest(string_split($trace_ids, ',')) AS trace_id)
SELECT
    touched.trace_id, $landed_at::TIMESTAMP AS landed_at, traces.landed_at AS first_landed_at,
    traces.landed_at IS NULL AS is_new
FROM touched LEFT JOIN traces ON traces.trace_id = touched.trace_id::UUID
