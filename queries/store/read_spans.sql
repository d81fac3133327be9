-- What the dialects need of the stored spans of the traces in `arrivals`, as records.
SELECT to_json({
    trace_id: trace_id, span_id: span_id, parent_span_id: parent_span_id, name: name,
    start_ns: epoch_ns(start_time), end_ns: epoch_ns(end_time), status_code: status_code,
    status_message: status_message, attributes: attributes, events: events, resource: resource,
    scope_name: scope_name, dropped_attributes: dropped_attributes
})
FROM spans
WHERE landed_at >= $since AND trace_id IN (SELECT trace_id FROM arrivals)
