-- DuckDB reads 2,048 rows at a time and merges up to 122,880, however large they are, which a long run's spans would
-- not survive. So each record is followed by one blank row for every 4 KiB that it holds, and that bounds both in
-- bytes. A blank row has its record's trace id and times, and a size of 0. `spans` and `log_events` hide them.

CREATE TABLE padded_spans (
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
    landed_at TIMESTAMP NOT NULL,
    size INTEGER NOT NULL               -- about how many KiB of text it holds, rounded up
);

INSERT INTO padded_spans
SELECT * EXCLUDE (blank) REPLACE (
    if(blank, '', name) AS name, if(blank, '', status_message) AS status_message,
    if(blank, '{}', attributes) AS attributes, if(blank, '[]', events) AS events, if(blank, '[]', links) AS links,
    if(blank, '{}', resource) AS resource, if(blank, 0, size) AS size
)
FROM (
    SELECT *, unnest(range(size // 4 + 1)) > 0 AS blank
    FROM (
        SELECT *, 1 + (
            strlen(name) + strlen(status_message) + strlen(attributes) + strlen(events) + strlen(links) + strlen(resource)
        ) // 1024 AS size
        FROM spans
    )
);

DROP TABLE spans;
CREATE VIEW spans AS SELECT * EXCLUDE (size) FROM padded_spans WHERE size > 0;

CREATE TABLE padded_log_events (
    trace_id VARCHAR NOT NULL,
    span_id VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    time TIMESTAMP_NS NOT NULL,
    body JSON USING COMPRESSION zstd,
    attributes JSON NOT NULL USING COMPRESSION zstd,
    landed_at TIMESTAMP NOT NULL,
    size INTEGER NOT NULL
);

INSERT INTO padded_log_events
SELECT * EXCLUDE (blank) REPLACE (
    if(blank, NULL, body) AS body, if(blank, '{}', attributes) AS attributes, if(blank, 0, size) AS size
)
FROM (
    SELECT *, unnest(range(size // 4 + 1)) > 0 AS blank
    FROM (SELECT *, 1 + (coalesce(strlen(body), 0) + strlen(attributes)) // 1024 AS size FROM log_events)
);

DROP TABLE log_events;
CREATE VIEW log_events AS SELECT * EXCLUDE (size) FROM padded_log_events WHERE size > 0;

-- Traces of which a part was set aside. Their runs are incomplete until `toolcheck retry` lands the rest.
CREATE TABLE set_aside_traces (trace_id VARCHAR NOT NULL);

-- Traces that `toolcheck forget` erased. Whatever arrives of them later is dropped.
CREATE TABLE forgotten_traces (trace_id VARCHAR NOT NULL);

-- How far `toolcheck pull` has come in each backend: all that started in [since, until) has landed.
CREATE TABLE pulls (
    source VARCHAR NOT NULL,            -- the backend, its address, and the project, service or table
    since TIMESTAMP NOT NULL,
    until TIMESTAMP NOT NULL,
    finished BOOLEAN NOT NULL           -- false while the first pull has not come to its end
);

-- A run's environment, as in `runs`. NULL if it has none, and in rows from before this migration.
-- A verdict or a finding can now also be "waived".
ALTER TABLE verdicts ADD COLUMN environment VARCHAR;
ALTER TABLE findings ADD COLUMN environment VARCHAR;
ALTER TABLE alerts ADD COLUMN environment VARCHAR;
-- For the state "closed", which is an end that is no recovery.
ALTER TABLE alerts ADD COLUMN closed_reason VARCHAR;
-- When the target refused it for good, for the reason in last_error. It is not tried again.
ALTER TABLE outbox ADD COLUMN failed_at TIMESTAMP;

ALTER TABLE drift_looks ADD COLUMN environment VARCHAR;
-- The runs that came with new questions, if any did: {runs, tools, message, examples}. It holds no question's text.
ALTER TABLE drift_looks ADD COLUMN new_questions JSON;
-- With `service`, the filter that a baseline was saved with. `attributes` has each key and value of --where.
ALTER TABLE baselines ADD COLUMN agent VARCHAR;
ALTER TABLE baselines ADD COLUMN intent VARCHAR;
ALTER TABLE baselines ADD COLUMN attributes VARCHAR[][];

-- Of the waiver, where the verdict is `waived`.
ALTER TABLE findings ADD COLUMN reason VARCHAR;
