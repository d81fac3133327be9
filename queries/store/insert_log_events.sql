INSERT INTO log_events
SELECT trace_id, span_id, name, make_timestamp_ns(coalesce(time_ns, 0)), body, coalesce(attributes, '{}'), $landed_at
FROM incoming
