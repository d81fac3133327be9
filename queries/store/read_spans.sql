-- What the dialects need of the spans in one slice, as records.
SELECT to_json({
    trace_id: trace_id, span_id: span_id, parent_span_id: parent_span_id, name: name,
    start_ns: epoch_ns(start_time), end_ns: epoch_ns(end_time), status_code: status_code,
    status_message: status_message, attributes: attributes, events: events, resource: resource,
    scope_name: scope_name, dropped_attributes: dropped_attributes
})
FROM (
    SELECT * FROM padded_spans
    WHERE rowid BETWEEN $first AND $last AND rowid IN (SELECT place FROM span_slices WHERE slice = $slice)
)
