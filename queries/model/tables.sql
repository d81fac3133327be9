-- The model: derived from spans and log_events, and made anew by `toolcheck rebuild`. Times are UTC.

CREATE OR REPLACE TABLE runs (
    run_id VARCHAR NOT NULL,            -- the trace id; a trace's later runs add "-" and a span id
    trace_id VARCHAR NOT NULL,
    service VARCHAR,
    service_version VARCHAR,
    agent VARCHAR,                      -- the outermost
    intent VARCHAR,
    conversation_id VARCHAR,
    start_time TIMESTAMP NOT NULL,
    end_time TIMESTAMP NOT NULL,
    complete BOOLEAN NOT NULL,
    incomplete_reason VARCHAR,          -- a clause such as "its end has not arrived"
    requests_recorded VARCHAR NOT NULL, -- whole, partial or none, for the spans that are here; see also complete
    calls_recorded VARCHAR NOT NULL,    -- the same for calls
    requested VARCHAR[],                -- tool names in order, less paused requests; NULL when not recorded
    executed VARCHAR[],                 -- tool names in order; NULL when not recorded
    failed_calls INTEGER NOT NULL,
    paused BOOLEAN NOT NULL,            -- it ends waiting for approval
    llm_calls INTEGER NOT NULL,
    model VARCHAR,                      -- of the first model call
    input_tokens BIGINT,                -- summed over the model calls that record them
    output_tokens BIGINT,
    input VARCHAR,                      -- the user's question; NULL when not recorded
    output VARCHAR,                     -- the last answer; NULL when not recorded
    earlier_turns INTEGER,              -- earlier user turns that its first input replays; NULL when not recorded
    attributes JSON NOT NULL,           -- short values from the resource, the spans above the run and its first call
    labels_whole BOOLEAN NOT NULL,      -- false if an agent, intent or attribute that it lacks may be on a missing span
    emitters VARCHAR[] NOT NULL,        -- the instrumentation scopes of its model, tool and agent spans
    landed_at TIMESTAMP NOT NULL,       -- when a span of its trace last arrived
    incomplete_code VARCHAR,            -- incomplete_reason for programs, such as end_missing; NULL when complete
    environment VARCHAR                 -- the attribute deployment.environment.name, or else the older deployment.environment
);

CREATE OR REPLACE TABLE llm_calls (
    run_id VARCHAR NOT NULL,
    span_id VARCHAR NOT NULL,
    turn INTEGER NOT NULL,              -- from 1, through the whole run
    agent VARCHAR,
    provider VARCHAR,
    model VARCHAR,                      -- as the response names it, else as asked for
    response_id VARCHAR,
    start_time TIMESTAMP NOT NULL,
    end_time TIMESTAMP NOT NULL,
    input_tokens BIGINT,                -- cached ones included
    output_tokens BIGINT,
    cache_read_tokens BIGINT,
    cache_write_tokens BIGINT,
    error BOOLEAN NOT NULL,
    requests INTEGER,                   -- how many tools it asked for; NULL when not recorded
    output VARCHAR,                     -- the text of the reply; NULL when not recorded
    tool_choice VARCHAR,                -- auto, none, required, or the name of the forced tool
    tool_set_id VARCHAR,                -- the offered tools, in tool_definitions; NULL when not known
    system_fingerprint VARCHAR,         -- of the system prompt
    landed_at TIMESTAMP NOT NULL,
    -- What else its price depends on; NULL for most calls. Keys: service_tier, speed, cache_write_1h_tokens,
    -- input_audio_tokens, output_audio_tokens, web_searches, file_searches, unpriced_tool, asked_advisor, and advisors:
    -- a list, each with a model and its token counts, which are in the run's totals but not in this row's.
    billing JSON,
    nested BOOLEAN NOT NULL,            -- a tool made it for itself, so it is no turn of the agent
    tool_span_id VARCHAR                -- the nearest tool span above it, as for a sub-agent's turn; NULL when none
);

-- args is canonical JSON (keys sorted, 5.0 written 5), so equal values are equal text. args_state is one of:
--   whole    all there
--   partial  some values are masked or cut; the rest is exact
--   invalid  the model wrote something that is not JSON; args holds it as a JSON string
--   missing  not recorded, or cut beyond reading; args is NULL
CREATE OR REPLACE TABLE tool_requests (
    run_id VARCHAR NOT NULL,
    step INTEGER NOT NULL,              -- from 1, in the model's order
    turn INTEGER NOT NULL,
    agent VARCHAR,
    name VARCHAR NOT NULL,
    call_id VARCHAR,
    args JSON,
    args_state VARCHAR NOT NULL,
    -- executed (a tool span), inferred (its result went back to the model), refused (answered without running: no
    -- such tool was offered, a guard stopped it, or a hand-off was ignored), paused, unanswered (a later input
    -- shows it with no result), or unknown (nothing records whether it was answered)
    outcome VARCHAR NOT NULL,
    offered BOOLEAN,                    -- NULL when the offered tools are not known
    tool_set_id VARCHAR,
    landed_at TIMESTAMP NOT NULL,
    -- What shows that a guard refused it: span (its tool span), text (only its result, which a tool could imitate) or
    -- unrequested (a tool span with no recorded request; these come last, and are not in runs.requested); else NULL
    refusal VARCHAR
);

CREATE OR REPLACE TABLE tool_calls (
    run_id VARCHAR NOT NULL,
    span_id VARCHAR,                    -- NULL when inferred
    step INTEGER NOT NULL,              -- from 1, in the model's order
    turn INTEGER NOT NULL,              -- the turn that asked for it, else the last one begun before it, else 0
    agent VARCHAR,
    name VARCHAR NOT NULL,
    call_id VARCHAR,
    args JSON,
    args_state VARCHAR NOT NULL,
    result JSON USING COMPRESSION zstd, -- a result that is not JSON is a JSON string; NULL when not recorded
    error BOOLEAN,                      -- NULL when inferred from a result that does not say
    error_message VARCHAR,
    inferred BOOLEAN NOT NULL,
    nested BOOLEAN NOT NULL,            -- another tool's code ran it, with no model call in between
    function VARCHAR,                   -- what really ran
    request_step INTEGER,               -- the step in tool_requests that it answers; NULL when none
    start_time TIMESTAMP,               -- NULL when inferred
    end_time TIMESTAMP,
    landed_at TIMESTAMP NOT NULL,
    -- Only `step` orders it: it precedes every model call, or ran by code or within one model span for a whole loop.
    turnless BOOLEAN NOT NULL,
    tool_span_id VARCHAR                -- the nearest tool span above it; NULL when none, or when inferred
);

-- What the user said to the outermost agent. A run with no row was told nothing.
CREATE OR REPLACE TABLE user_messages (
    run_id VARCHAR NOT NULL,
    position INTEGER NOT NULL,          -- from 1, oldest first
    turn INTEGER NOT NULL,              -- the first model call that was given it; 0 for what the run began with
    text VARCHAR USING COMPRESSION zstd, -- NULL for messages that were not recorded, or may be a tool's result
    replayed BOOLEAN NOT NULL,          -- from an earlier turn of the conversation, which the run's history replays
    landed_at TIMESTAMP NOT NULL
);

CREATE OR REPLACE TABLE tool_definitions (
    tool_set_id VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    description VARCHAR,
    parameters JSON,                    -- its JSON Schema; NULL when not recorded
    annotations JSON,                   -- MCP's hints, such as readOnlyHint
    fingerprint VARCHAR NOT NULL        -- of this one definition
);

-- Internal. So is `span_facts`, whose columns are the fields of Facts in otel_toolcheck/dialects/facts.py.
CREATE OR REPLACE TABLE resources (resource BIGINT NOT NULL, service VARCHAR, service_version VARCHAR, labels JSON);
