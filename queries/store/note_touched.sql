-- The traces that a landing touches, and when each was first seen.
CREATE OR REPLACE TEMP TABLE touched AS
WITH listed AS (SELECT unnest(string_split($trace_ids, ',')) AS trace_id)
SELECT
    listed.trace_id, $landed_at::TIMESTAMP AS landed_at, coalesce(traces.landed_at, $landed_at) AS first_landed_at,
    traces.landed_at IS NULL AS is_new
FROM listed LEFT JOIN traces ON traces.trace_id = listed.trace_id::UUID
