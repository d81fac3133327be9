-- Step 1: runs to weighted counts. Only this and values.sql read the store; its tables can be summed across stores.
--
-- Variables (SET VARIABLE name = value):
--   since, until      the runs covered
--   recent, small     earlier runs are covered only for these agents (small.sql); or NULL
--   window_start      slots and blocks are aligned to this
--   fine, coarse      the width of a time slot from window_start on, and before it
--   cuts              a list of further times at which a slot begins, or NULL
--   block             a conversation counts once in each such span of time
--   by_environment    false to count every environment as one, named ''
--   stratify_by       an attribute's name, such as 'intent'
--   compare, arms     an attribute's name and its two values, or NULL
--   suspects          a list of further attributes that may have caused a change
--   questions         true to count the runs of each question apart; otherwise every recorded question is 0
-- It also reads drift_verdicts(run_id, contract, verdict) and drift_values (values.sql), which may be empty.

-- The runs that the filter picks; with no such view, all.
CREATE TEMP VIEW IF NOT EXISTS drift_selected AS FROM runs;

CREATE TEMP TABLE IF NOT EXISTS drift_values (
    run UBIGINT, kind VARCHAR, tool VARCHAR, detail VARCHAR, basis VARCHAR, amount DOUBLE
);

CREATE OR REPLACE TEMP MACRO drift_pointer(name) AS '/' || replace(replace(name, '~', '~0'), '/', '~1');

CREATE OR REPLACE TEMP MACRO drift_attribute(name, intent, model, service_version, environment, attributes) AS CASE
    WHEN name IS NULL THEN NULL
    WHEN name IN ('intent', 'toolcheck.intent') THEN intent
    WHEN name = 'model' THEN model
    WHEN name = 'service.version' THEN service_version
    WHEN name = 'deployment.environment.name' THEN environment
    WHEN name IN ('gen_ai.request.model', 'gen_ai.response.model')
        THEN coalesce(json_extract_string(attributes, drift_pointer(name)), model)
    ELSE json_extract_string(attributes, drift_pointer(name))
END;

CREATE OR REPLACE TEMP MACRO drift_slot(began) AS greatest(
    CASE WHEN began >= getvariable('window_start')
        THEN time_bucket(getvariable('fine'), began, getvariable('window_start'))
        ELSE time_bucket(getvariable('coarse'), began, getvariable('window_start'))
    END,
    CASE WHEN getvariable('cuts') IS NOT NULL
        THEN list_max(list_filter(getvariable('cuts')::TIMESTAMP[], lambda cut: cut <= began))
    END
);

CREATE OR REPLACE TEMP VIEW drift_covered AS
SELECT
    * REPLACE (if(getvariable('by_environment') IS false, '', coalesce(environment, '')) AS environment),
    drift_attribute(getvariable('stratify_by')::VARCHAR, intent, model, service_version, drift_selected.environment, attributes) AS label,
    drift_attribute(getvariable('compare')::VARCHAR, intent, model, service_version, drift_selected.environment, attributes) AS compared
FROM drift_selected
WHERE start_time >= getvariable('since') AND start_time < getvariable('until')
    AND (start_time >= coalesce(getvariable('recent'), getvariable('since')) OR list_contains(getvariable('small')::UBIGINT[], hash(service, agent, drift_selected.environment)));

-- Each conversation counts as one run, picked by hash. Cutting conversations into blocks as long as the window
-- treats both sides alike: otherwise the window's edges would give it more than its share of first and last turns.
CREATE OR REPLACE TEMP TABLE drift_picked AS
SELECT
    service, agent, environment, compared,
    min(hash(run_id)) AS run, arg_min(start_time, hash(run_id)) AS began, count(*) - 1 AS others
FROM drift_covered
WHERE conversation_id IS NOT NULL
GROUP BY service, agent, environment, conversation_id, compared,
    floor(epoch(start_time - getvariable('window_start')) / epoch(getvariable('block')));

-- The runs left out because another run of their conversation was counted.
CREATE OR REPLACE TEMP TABLE drift_folded AS
SELECT
    coalesce(service, '') AS service, coalesce(agent, '') AS agent, environment,
    (list_position(getvariable('arms')::VARCHAR[], compared) - 1)::INTEGER AS side,
    drift_slot(began) AS slot, sum(others)::BIGINT AS runs
FROM drift_picked
WHERE others > 0 AND (getvariable('compare') IS NULL OR list_contains(getvariable('arms')::VARCHAR[], compared))
GROUP BY ALL;

CREATE OR REPLACE TEMP TABLE drift_runs AS
SELECT
    hash(run_id) AS run,
    run_id,
    coalesce(service, '') AS service,
    coalesce(agent, '') AS agent,
    environment,
    list_position(getvariable('arms')::VARCHAR[], compared) - 1 AS side,
    coalesce(label, '') AS intent,
    -- Unlike hash(), MD5 is the same in every version of DuckDB, as a saved baseline needs.
    CASE WHEN input <> '' THEN CASE WHEN getvariable('questions') THEN md5_number_lower(input) ELSE 0 END END AS question,
    start_time,
    -- A run that waits for approval is half done, so it is left out like an incomplete one.
    complete AND NOT paused AND calls_recorded = 'whole' AS has_calls,
    complete AND NOT paused AND requests_recorded = 'whole' AS has_requests,
    hash(len(executed), executed, len(requested), requested) AS paths,
    model,
    service_version,
    CASE WHEN len(getvariable('suspects')::VARCHAR[]) > 0 THEN list_transform(
        getvariable('suspects')::VARCHAR[], lambda name: json_extract_string(attributes, drift_pointer(name))
    ) END AS others,
    landed_at
FROM drift_covered
WHERE (conversation_id IS NULL OR hash(run_id) IN (SELECT run FROM drift_picked))
    AND (getvariable('compare') IS NULL OR list_contains(getvariable('arms')::VARCHAR[], compared));

-- The tables grow in order of landed_at, so this skips the older part of a large store.
SET VARIABLE first_landed = (SELECT min(landed_at) FROM drift_runs);

-- Saving a baseline replaces the text by sketches: see drift/vectors.py.
CREATE OR REPLACE TEMP TABLE drift_questions AS
SELECT
    question, if(length(input) > 2000, left(input, 1000) || ' ' || right(input, 999), input) AS text,
    NULL::VARCHAR AS words, NULL::VARCHAR AS model, NULL::VARCHAR AS embedding
FROM (SELECT hash(run_id) AS run, input FROM runs WHERE landed_at >= getvariable('first_landed'))
JOIN (SELECT question, min(run) AS run FROM drift_runs WHERE question > 0 GROUP BY question) USING (run);

CREATE OR REPLACE TEMP VIEW drift_calls AS
SELECT
    hash(run_id) AS run, name, inferred, coalesce(error, false) AS failed, function,
    CASE WHEN args_state IN ('whole', 'partial') THEN json_keys(args) END AS keys
FROM tool_calls
WHERE landed_at >= getvariable('first_landed');

-- Sums of hashes tell runs apart without building a list for each of them. The outer hash mixes the parts, and a
-- list goes in with its length because an empty list and NULL hash alike.
CREATE OR REPLACE TEMP TABLE drift_call_sums AS
SELECT
    run,
    sum(hash(hash(name, inferred, failed, len(keys), keys))) AS calls,
    sum(DISTINCT hash(hash(name, function))) FILTER (function IS NOT NULL) AS functions,
    count(keys) > 0 AS has_args
FROM (SELECT * FROM drift_calls SEMI JOIN drift_runs USING (run))
GROUP BY run;

-- Requests give the argument keys only where the calls do not.
CREATE OR REPLACE TEMP VIEW drift_requests AS
SELECT run, name, json_keys(args) AS keys
FROM (
    SELECT hash(run_id) AS run, name, args FROM tool_requests
    WHERE landed_at >= getvariable('first_landed') AND args_state IN ('whole', 'partial')
)
SEMI JOIN (
    SELECT run FROM drift_runs LEFT JOIN drift_call_sums USING (run) WHERE NOT (has_calls AND coalesce(has_args, false))
) USING (run);

CREATE OR REPLACE TEMP VIEW drift_refusals AS
SELECT DISTINCT hash(run_id) AS run, name FROM tool_requests
WHERE landed_at >= getvariable('first_landed') AND refusal IS NOT NULL;

CREATE OR REPLACE TEMP TABLE drift_described AS
WITH requests AS (
    SELECT run, sum(hash(hash(name, keys))) AS requests FROM drift_requests GROUP BY run
), judged AS (
    SELECT hash(run_id) AS run, sum(hash(hash(contract, verdict))) AS verdicts FROM drift_verdicts GROUP BY ALL
), measured AS (
    SELECT run, sum(hash(hash(detail, basis))) AS measures FROM drift_values GROUP BY run
), refused AS (
    SELECT run, sum(hash(name)) AS refusals FROM drift_refusals GROUP BY run
), first_turns AS (
    SELECT hash(run_id) AS run, system_fingerprint AS prompt, tool_set_id FROM llm_calls
    WHERE landed_at >= getvariable('first_landed') AND turn = 1
        AND (system_fingerprint IS NOT NULL OR tool_set_id IS NOT NULL)
)
SELECT
    run, run_id, service, agent, environment, side, intent, question, start_time, has_calls, has_requests,
    model, service_version, prompt, others, tool_set_id,
    hash(has_calls, has_requests, paths, calls, requests, verdicts, refusals, measures) AS profile,
    hash('setup', model, service_version, prompt, others) AS setup,
    hash('tools', tool_set_id) AS tool_set,
    hash('functions', functions) AS bindings
FROM drift_runs
LEFT JOIN drift_call_sums USING (run)
LEFT JOIN requests USING (run)
LEFT JOIN judged USING (run)
LEFT JOIN measured USING (run)
LEFT JOIN refused USING (run)
LEFT JOIN first_turns USING (run);

-- Runs that did the same, under the same conditions, at about the same time.
CREATE OR REPLACE TEMP TABLE drift_tally AS
SELECT
    service, agent, environment, side::INTEGER AS side, intent, question,
    drift_slot(start_time) AS slot,
    profile, setup, tool_set, bindings,
    count(*) AS runs, min(start_time) AS first_seen, min(run_id) AS example
FROM drift_described
GROUP BY ALL;

-- What the runs of each profile did. A mark is a feature other than the path; its basis names the runs in which it
-- could have been seen, so that turning the capture of arguments off does not look like arguments going away.
CREATE OR REPLACE TEMP TABLE drift_profiles AS
WITH samples AS (
    SELECT DISTINCT ON (profile) profile, run, has_calls, has_requests FROM drift_described
), paths AS (
    SELECT *
    FROM (SELECT hash(run_id) AS run, executed, requested FROM runs WHERE landed_at >= getvariable('first_landed'))
    JOIN samples USING (run)
), partly_traced AS (
    -- A lost tool span leaves the calls partial. They are no path to compare, but their number shows the loss.
    SELECT profile, len(executed) <> len(requested) AS unpaired
    FROM paths WHERE has_requests AND NOT has_calls AND executed IS NOT NULL
), calls AS (
    SELECT * FROM samples JOIN drift_calls USING (run)
), arguments AS (
    SELECT profile, name, keys, 'arguments of calls to ' || name AS basis FROM calls WHERE has_calls AND keys IS NOT NULL
    UNION ALL
    SELECT profile, name, keys, 'arguments of requests for ' || name FROM samples JOIN drift_requests USING (run)
), outcomes AS (
    SELECT profile, name, failed, if(inferred, 'inferred calls to ', 'calls to ') || name AS basis
    FROM calls WHERE has_calls
), judged AS (
    SELECT profile, contract, verdict, 'verdicts of ' || contract AS basis
    FROM samples JOIN drift_verdicts ON run = hash(run_id)
    WHERE verdict <> 'unknown'
), marks(profile, kind, tool, detail, basis) AS (
    SELECT profile, 'argument', name, unnest(keys), basis FROM arguments
    UNION SELECT profile, 'error', name, '', basis FROM outcomes WHERE failed
    UNION SELECT profile, 'refusal', name, '', 'paths' FROM samples JOIN drift_refusals USING (run)
    UNION SELECT profile, 'contract', '', contract, basis FROM judged WHERE verdict = 'fail'
    UNION SELECT profile, 'basis', '', '', basis FROM arguments
    UNION SELECT profile, 'basis', '', '', basis FROM outcomes
    UNION SELECT profile, 'basis', '', '', basis FROM judged
    UNION SELECT profile, kind, tool, detail, basis FROM samples JOIN drift_values USING (run)
    UNION SELECT profile, 'basis', '', '', basis FROM samples JOIN drift_values USING (run)
    UNION SELECT profile, 'error', '', '', 'traced calls' FROM calls WHERE has_calls AND failed AND NOT inferred
    UNION SELECT profile, 'basis', '', '', 'traced calls' FROM calls WHERE has_calls AND NOT inferred
    UNION SELECT profile, 'unpaired', '', '', 'both sides' FROM partly_traced WHERE unpaired
    UNION SELECT profile, 'basis', '', '', 'both sides' FROM partly_traced
)
SELECT
    profile,
    CASE WHEN has_calls THEN executed END AS calls,
    CASE WHEN has_requests THEN requested END AS requests,
    marks
FROM paths
LEFT JOIN (
    SELECT profile, list({kind: kind, tool: tool, detail: detail, basis: basis}) AS marks FROM marks GROUP BY profile
) USING (profile);

-- The conditions that the ids setup, tool_set and bindings stand for.
CREATE OR REPLACE TEMP TABLE drift_conditions AS
WITH setups AS (
    SELECT DISTINCT ON (setup) setup, model, service_version, prompt, others FROM drift_described
), tool_sets AS (
    SELECT DISTINCT tool_set, tool_set_id FROM drift_described WHERE tool_set_id IS NOT NULL
), conditions(id, attribute, tool, value) AS (
    SELECT setup, 'model', '', model FROM setups
    UNION ALL SELECT setup, 'service.version', '', service_version FROM setups
    UNION ALL SELECT setup, 'system prompt', '', prompt FROM setups
    UNION ALL SELECT setup, unnest(getvariable('suspects')::VARCHAR[]), '', unnest(others) FROM setups
    UNION ALL SELECT DISTINCT tool_set, 'definition', name, fingerprint
        FROM tool_sets JOIN tool_definitions USING (tool_set_id)
    UNION ALL SELECT tool_set, 'tools offered', '', tool_set_id FROM tool_sets
    UNION ALL SELECT DISTINCT bindings, 'function', name, function
        FROM (SELECT DISTINCT ON (bindings) bindings, run FROM drift_described) JOIN drift_calls USING (run)
)
SELECT * FROM conditions WHERE value IS NOT NULL;

-- With `compare`, numbers are also summed, for their means. They are bounded so that their squares stay finite.
CREATE OR REPLACE TEMP TABLE drift_amounts AS
SELECT
    service, agent, environment, side::INTEGER AS side, intent, question,
    kind, tool, regexp_replace(detail, ' \S+$', '') AS key,
    count(*) AS runs, sum(bounded) AS total, sum(bounded * bounded) AS squares
FROM (SELECT *, greatest(-1e15, least(amount, 1e15)) AS bounded FROM drift_values WHERE amount IS NOT NULL)
JOIN drift_runs USING (run)
WHERE getvariable('compare') IS NOT NULL
GROUP BY ALL;

DROP TABLE drift_values;
DROP TABLE drift_picked;
DROP TABLE drift_runs;
DROP TABLE drift_call_sums;
DROP TABLE drift_described;
