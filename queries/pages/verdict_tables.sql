-- The working tables behind verdict_views.sql.

-- The runs for which no stored verdict is used. A run may be here twice.
CREATE OR REPLACE TEMP TABLE page_changed (
    run_id VARCHAR,
    service VARCHAR,
    conversation_id VARCHAR,
    start_time TIMESTAMP,
    is_due BOOLEAN              -- the watch will judge it again, once it has settled
);

-- The runs beyond the scope on which the verdict of a conversation in the scope may stand.
CREATE OR REPLACE TEMP TABLE page_outside (place BIGINT, run_id VARCHAR);

-- What was judged just now.
CREATE OR REPLACE TEMP TABLE page_judged AS FROM verdicts LIMIT 0;
CREATE OR REPLACE TEMP TABLE page_found AS FROM findings LIMIT 0;
