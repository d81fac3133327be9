-- An exported file's spans, as records.
SELECT to_json({
    trace_id: trace_id, span_id: span_id, parent_span_id: parent_span_id, name: name, kind: kind,
    start_ns: epoch_ns(start_time), end_ns: epoch_ns(end_time), status_code: status_code,
    status_message: status_message, attributes: attributes::JSON, events: events::JSON, links: links::JSON,
    resource: resource::JSON, resource_schema_url: resource_schema_url, scope_name: scope_name,
    scope_version: scope_version, scope_attributes: scope_attributes::JSON, scope_schema_url: scope_schema_url,
    trace_state: trace_state, flags: flags, dropped_attributes: dropped_attributes, dropped_events: dropped_events,
    dropped_links: dropped_links
})
FROM read_parquet($path, hive_partitioning = false, file_row_number = true)
WHERE file_row_number >= $first_row AND file_row_number < $end_row
