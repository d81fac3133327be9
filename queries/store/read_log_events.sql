-- The log events of the spans in one slice, as records, each with its place in the order in which they came.
SELECT place, to_json({
    trace_id: trace_id, span_id: span_id, name: name, time_ns: epoch_ns(time), body: body, attributes: attributes
})
FROM (SELECT *, rowid AS place FROM padded_log_events WHERE rowid BETWEEN $first AND $last AND size > 0)
SEMI JOIN (SELECT trace_id, span_id FROM span_slices WHERE slice = $slice) USING (trace_id, span_id)
