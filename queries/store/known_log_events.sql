-- The stored log events of the spans in $keys, as records. A key is a trace id and a span id, joined.
WITH places AS MATERIALIZED (
    SELECT rowid AS place FROM padded_log_events
    WHERE landed_at >= $since AND size > 0 AND trace_id || span_id IN (SELECT unnest(string_split($keys, ',')))
)
SELECT to_json({
    trace_id: trace_id, span_id: span_id, name: name, time_ns: epoch_ns(time), body: body, attributes: attributes
})
FROM padded_log_events WHERE landed_at >= $since AND rowid IN (FROM places)
