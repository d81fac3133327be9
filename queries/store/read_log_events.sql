-- The stored log events of the traces in `arrivals`, as records, in the order in which they came.
SELECT to_json({
    trace_id: trace_id, span_id: span_id, name: name, time_ns: epoch_ns(time), body: body, attributes: attributes
})
FROM log_events
WHERE landed_at >= $since AND trace_id IN (SELECT trace_id FROM arrivals)
ORDER BY rowid
