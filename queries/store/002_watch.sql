-- What `toolcheck watch` and `toolcheck baseline` keep. A rebuild leaves it alone. Times are UTC.

-- One row for each run and contract that applies to it, passes included. Health checks are the contract "health".
CREATE TABLE verdicts (
    run_id VARCHAR NOT NULL,
    contract VARCHAR NOT NULL,
    verdict VARCHAR NOT NULL,           -- pass, fail or unknown
    severity VARCHAR,                   -- of the worst failing finding: error, warning or NULL
    service VARCHAR,
    agent VARCHAR,
    intent VARCHAR,
    start_time TIMESTAMP NOT NULL,      -- of the run
    judged_at TIMESTAMP NOT NULL
);

CREATE TABLE findings (
    run_id VARCHAR NOT NULL,
    contract VARCHAR NOT NULL,
    rule VARCHAR NOT NULL,
    verdict VARCHAR NOT NULL,           -- fail or unknown
    severity VARCHAR NOT NULL,          -- error or warning
    message VARCHAR NOT NULL,
    cause VARCHAR,                      -- what findings of one kind have in common
    service VARCHAR,
    agent VARCHAR,
    intent VARCHAR,
    start_time TIMESTAMP NOT NULL,
    judged_at TIMESTAMP NOT NULL
);

-- One row each time an agent's window was compared with its baseline.
CREATE TABLE drift_looks (
    service VARCHAR,
    agent VARCHAR,
    window_start TIMESTAMP NOT NULL,    -- earlier than one window before its end, if windows were pooled
    window_end TIMESTAMP NOT NULL,
    status VARCHAR NOT NULL,            -- drift, steady or too_few
    window_runs BIGINT NOT NULL,
    baseline_runs BIGINT NOT NULL,
    findings JSON NOT NULL,             -- as `toolcheck drift --format json` prints them
    looked_at TIMESTAMP NOT NULL
);

-- An alert tells what was seen when it fired; only its state, last_seen and closed_at change afterwards.
CREATE TABLE alerts (
    id INTEGER NOT NULL,
    source VARCHAR NOT NULL,            -- drift or contract
    state VARCHAR NOT NULL,             -- open, resolved or accepted
    service VARCHAR,
    agent VARCHAR,
    contract VARCHAR,
    kind VARCHAR NOT NULL,              -- the drift finding's kind, or the contract's commonest failing rule
    message VARCHAR NOT NULL,
    tools VARCHAR[] NOT NULL,
    evidence VARCHAR[] NOT NULL,        -- further sentences
    causes STRUCT(attribute VARCHAR, tool VARCHAR, before VARCHAR, after VARCHAR, message VARCHAR)[] NOT NULL,
    examples VARCHAR[] NOT NULL,        -- run ids from the window
    baseline_examples VARCHAR[] NOT NULL,
    onset TIMESTAMP,
    window_start TIMESTAMP NOT NULL,
    window_end TIMESTAMP NOT NULL,
    baseline_start TIMESTAMP NOT NULL,
    baseline_end TIMESTAMP NOT NULL,
    opened_at TIMESTAMP NOT NULL,
    last_seen TIMESTAMP NOT NULL,       -- the end of the last window that showed it
    closed_at TIMESTAMP,                -- the end of the window that resolved it, or when it was accepted
    tracking JSON NOT NULL              -- internal: what the watch follows to tell when it is over
);

-- Notifications, written in the same transaction as the change to their alert.
CREATE TABLE outbox (
    id BIGINT NOT NULL,
    alert_id INTEGER NOT NULL,
    event VARCHAR NOT NULL,             -- fired, resolved or accepted
    target VARCHAR NOT NULL,            -- its name in the config; an address is a secret, and is not stored
    alert JSON NOT NULL,                -- the alert as it then was
    created_at TIMESTAMP NOT NULL,
    attempts INTEGER NOT NULL,
    next_attempt_at TIMESTAMP NOT NULL,
    delivered_at TIMESTAMP,
    last_error VARCHAR
);

CREATE TABLE baselines (
    name VARCHAR NOT NULL,              -- "alert:7" is the one that was frozen when alert 7 fired
    service VARCHAR,                    -- NULL when it covers every service
    since TIMESTAMP NOT NULL,
    until TIMESTAMP NOT NULL,
    stratified_by VARCHAR NOT NULL,
    runs BIGINT NOT NULL,
    saved_at TIMESTAMP NOT NULL,
    format INTEGER NOT NULL,            -- of counts
    counts BLOB NOT NULL                -- the three tables of queries/drift/tally.sql, compressed
);
