-- Those of $keys that are stored. A key is a trace id and a span id, joined.
SELECT trace_id || span_id AS key FROM span_facts
WHERE landed_at >= $since AND trace_id IN (SELECT trace_id FROM touched)
    AND key IN (SELECT unnest(string_split($keys, ',')))
