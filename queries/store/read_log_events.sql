-- The log events of the spans in one slice, each with its place in the order in which they came.
SELECT place, trace_id, span_id, name, epoch_ns(time), coalesce(body, 'null'), attributes
FROM (SELECT *, rowid AS place FROM padded_log_events WHERE rowid BETWEEN $first AND $last AND size > 0)
SEMI JOIN (SELECT trace_id, span_id FROM span_slices WHERE slice = $slice) USING (trace_id, span_id)
