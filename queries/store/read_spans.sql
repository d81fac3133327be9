-- What the dialects need of the spans in one slice: the start of each record, and its two large parts.
-- Building the whole record here would take ten times the memory of the span.
SELECT to_json({
    trace_id: trace_id, span_id: span_id, parent_span_id: parent_span_id, name: name,
    start_ns: epoch_ns(start_time), end_ns: epoch_ns(end_time), status_code: status_code,
    status_message: status_message, resource: resource, scope_name: scope_name, dropped_attributes: dropped_attributes
}), attributes, events
FROM padded_spans
WHERE rowid BETWEEN $first AND $last AND rowid IN (SELECT place FROM span_slices WHERE slice = $slice)
