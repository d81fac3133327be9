-- Records leave out what has its default value.
INSERT INTO spans
SELECT
    trace_id, span_id, nullif(parent_span_id, ''), coalesce(name, ''), coalesce(kind, 0),
    make_timestamp_ns(coalesce(start_ns, 0)), make_timestamp_ns(coalesce(end_ns, 0)),
    coalesce(status_code, 0), coalesce(status_message, ''), resource ->> '$."service.name"',
    coalesce(attributes, '{}'), coalesce(events, '[]'), coalesce(links, '[]'),
    coalesce(resource, '{}'), coalesce(resource_schema_url, ''),
    coalesce(scope_name, ''), coalesce(scope_version, ''), coalesce(scope_attributes, '{}'),
    coalesce(scope_schema_url, ''), coalesce(trace_state, ''), coalesce(flags, 0),
    coalesce(dropped_attributes, 0), coalesce(dropped_events, 0), coalesce(dropped_links, 0), $landed_at
FROM incoming
