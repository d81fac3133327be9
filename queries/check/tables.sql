-- The working tables of one check. They are temporary, so a read-only connection can make them.

-- What can be judged: each selected run, and each conversation that one of them belongs to.
CREATE OR REPLACE TEMP TABLE check_units (
    unit BIGINT,                -- a run's row in runs; for a conversation, -1 less that of its last run
    scope ENUM ('run', 'conversation'),
    run_id VARCHAR,             -- the run that the result stands on
    landed_at TIMESTAMP,
    requested VARCHAR[],
    executed VARCHAR[],
    requests_whole BOOLEAN,     -- recorded whole, and no span is missing
    calls_whole BOOLEAN,
    lost VARCHAR,               -- why spans may be missing, anywhere in it; NULL when complete
    unfinished VARCHAR,         -- why more may follow its last span; NULL when it is over
    seconds DOUBLE              -- NULL when not recorded
);

-- The offsets number steps and turns through the whole conversation.
CREATE OR REPLACE TEMP TABLE check_conversation_runs (
    unit BIGINT,
    run_row BIGINT,
    run_id VARCHAR,
    landed_at TIMESTAMP,
    runs_before INTEGER,
    turns_before INTEGER,
    calls_before INTEGER,
    resumes BOOLEAN             -- all that it lacks is the request on which the run before it paused
);

-- Which contracts apply to which units. A pair that surely does not apply has no row.
CREATE OR REPLACE TEMP TABLE check_pairs (
    contract INTEGER,
    unit BIGINT,
    applies BOOLEAN             -- false when it is not known
);

-- The units that a contract applies to, gathered by what their names show.
CREATE OR REPLACE TEMP TABLE check_cases (
    contract INTEGER,
    requested VARCHAR[],
    executed VARCHAR[],
    requests_whole BOOLEAN,
    calls_whole BOOLEAN,
    lost VARCHAR,
    unfinished VARCHAR,
    units BIGINT[]
);

-- What the rules found: each distinct finding once, with the units that have it.
CREATE OR REPLACE TEMP TABLE check_found (
    contract INTEGER,
    rule VARCHAR,
    verdict VARCHAR,
    severity VARCHAR,
    cause VARCHAR,
    message VARCHAR,
    units BIGINT[],
    unrecorded VARCHAR,         -- the three codes that views.sql describes
    side VARCHAR,
    offences STRUCT(unit BIGINT, kind VARCHAR, place BIGINT)[],
    reason VARCHAR              -- of the waiver, once waive.sql has made the verdict `waived`
);

-- The contracts whose own SQL ran out of time or memory.
CREATE OR REPLACE TEMP TABLE check_stopped (contract INTEGER, stopped VARCHAR);
