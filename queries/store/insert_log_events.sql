-- Padded as spans are.
INSERT INTO padded_log_events
SELECT
    trace_id, span_id, name, make_timestamp_ns(coalesce(time_ns, 0)), if(blank, NULL, body),
    coalesce(if(blank, NULL, attributes), '{}'), $landed_at, if(blank, 0, size)
FROM (
    SELECT *, unnest(range(size // 4 + 1)) > 0 AS blank
    FROM (SELECT *, 1 + (coalesce(strlen(body), 0) + coalesce(strlen(attributes), 0)) // 1024 AS size FROM incoming)
)
