-- Records leave out what has its default value. 003_long_runs.sql says why blank rows follow a large one.
INSERT INTO padded_spans
SELECT
    trace_id, span_id, nullif(parent_span_id, ''), coalesce(if(blank, '', name), ''), coalesce(kind, 0),
    make_timestamp_ns(coalesce(start_ns, 0)), make_timestamp_ns(coalesce(end_ns, 0)),
    coalesce(status_code, 0), coalesce(if(blank, '', status_message), ''), service,
    coalesce(if(blank, NULL, attributes), '{}'), coalesce(if(blank, NULL, events), '[]'),
    coalesce(if(blank, NULL, links), '[]'), coalesce(if(blank, NULL, resource), '{}'), coalesce(resource_schema_url, ''),
    coalesce(scope_name, ''), coalesce(scope_version, ''), coalesce(scope_attributes, '{}'),
    coalesce(scope_schema_url, ''), coalesce(trace_state, ''), coalesce(flags, 0),
    coalesce(dropped_attributes, 0), coalesce(dropped_events, 0), coalesce(dropped_links, 0), $landed_at,
    if(blank, 0, size)
FROM (
    SELECT *, unnest(range(size // 4 + 1)) > 0 AS blank
    FROM (
        SELECT *, resource ->> '$."service.name"' AS service, 1 + (
            coalesce(strlen(name), 0) + coalesce(strlen(status_message), 0) + coalesce(strlen(attributes), 0)
            + coalesce(strlen(events), 0) + coalesce(strlen(links), 0) + coalesce(strlen(resource), 0)
        ) // 1024 AS size
        FROM incoming
    )
)
