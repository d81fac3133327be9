-- What arrived, and what the store knows of itself. Times are UTC.

CREATE TABLE settings (key VARCHAR NOT NULL, value VARCHAR NOT NULL);

CREATE TABLE spans (
    trace_id VARCHAR NOT NULL,
    span_id VARCHAR NOT NULL,
    parent_span_id VARCHAR,
    name VARCHAR NOT NULL,
    kind INTEGER NOT NULL,
    start_time TIMESTAMP_NS NOT NULL,
    end_time TIMESTAMP_NS NOT NULL,
    status_code INTEGER NOT NULL,
    status_message VARCHAR NOT NULL,
    service VARCHAR,
    -- Each model span replays the history before it. Only zstd finds those repeats.
    attributes JSON NOT NULL USING COMPRESSION zstd,
    events JSON NOT NULL,
    links JSON NOT NULL,
    resource JSON NOT NULL,
    resource_schema_url VARCHAR NOT NULL,
    scope_name VARCHAR NOT NULL,
    scope_version VARCHAR NOT NULL,
    scope_attributes JSON NOT NULL,
    scope_schema_url VARCHAR NOT NULL,
    trace_state VARCHAR NOT NULL,
    flags BIGINT NOT NULL,
    dropped_attributes BIGINT NOT NULL,
    dropped_events BIGINT NOT NULL,
    dropped_links BIGINT NOT NULL,
    landed_at TIMESTAMP NOT NULL
);

CREATE TABLE log_events (
    trace_id VARCHAR NOT NULL,
    span_id VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    time TIMESTAMP_NS NOT NULL,
    body JSON,
    attributes JSON NOT NULL,
    landed_at TIMESTAMP NOT NULL
);

-- One row a trace. Every table grows in order of landed_at, so a landing that knows when a trace was first seen
-- reads only the end of each table, and needs no index.
CREATE TABLE traces (trace_id UUID NOT NULL, landed_at TIMESTAMP NOT NULL);
