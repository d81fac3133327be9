-- Every stored trace, as note_touched.sql gives those of a landing, in groups of about $spans spans.
CREATE OR REPLACE TEMP TABLE all_traces AS
SELECT * EXCLUDE (spans), sum(spans) OVER (ORDER BY first_landed_at, trace_id ROWS UNBOUNDED PRECEDING) // $spans AS part
FROM (
    SELECT trace_id, max(landed_at) AS landed_at, min(landed_at) AS first_landed_at, true AS is_new, count(*) AS spans
    FROM (SELECT trace_id, landed_at FROM spans UNION ALL SELECT trace_id, landed_at FROM log_events)
    GROUP BY trace_id
)
