-- Before tally.sql: what each run's arguments, tokens, cost and time were, coarsely enough to be counted.
--
-- Reads drift_selected, the variables of tally.sql, `unread` (the marks of masked and cut text), and drift_prices.
-- Makes drift_values(run, kind, tool, detail, basis, amount), whose rows become marks of the run's profile. `detail` is the
-- argument's key, if any, then a space, then a number's level or a choice's hash. No value is kept as text, except
-- in drift_choices, which no baseline keeps.

-- Levels go 1, 1.5, 2, 3, 5, 7, 10 and so on. Level 1 starts at 10 ^ smallest, and a negative number has a negative level.
CREATE OR REPLACE TEMP MACRO drift_step(digits) AS
    (digits >= 1.5)::INTEGER + (digits >= 2)::INTEGER + (digits >= 3)::INTEGER + (digits >= 5)::INTEGER + (digits >= 7)::INTEGER;
CREATE OR REPLACE TEMP MACRO drift_magnitude(size) AS
    1 + 6 * floor(log10(size)) + drift_step(size / 10 ** floor(log10(size)));
CREATE OR REPLACE TEMP MACRO drift_level(number, smallest) AS (sign(number) * CASE
    WHEN abs(number) * 1.000001 < 10 ** smallest THEN 0
    ELSE drift_magnitude(least(abs(number), 1e15) * 1.000001 / 10 ** smallest)
END)::INTEGER;

CREATE OR REPLACE TEMP TABLE drift_measured AS
SELECT
    hash(run_id) AS run, landed_at, calls_recorded = 'whole' AS has_calls,
    hash(service, if(getvariable('by_environment') IS false, '', coalesce(environment, ''))) AS deployment,
    input_tokens::DOUBLE + output_tokens AS tokens, epoch(end_time - start_time) AS seconds
FROM drift_selected
WHERE start_time >= getvariable('since') AND start_time < getvariable('until') AND complete AND NOT paused
    AND (start_time >= coalesce(getvariable('recent'), getvariable('since')) OR list_contains(getvariable('small')::UBIGINT[], hash(service, agent, environment)))
-- Values are costly to read, so about 10,000 runs of an agent's block stand for the rest, unless one arm may be rare.
QUALIFY getvariable('compare') IS NOT NULL OR hash(run_id, 'values') % count(*) OVER (
    PARTITION BY deployment, agent, floor(epoch(start_time - getvariable('window_start')) / epoch(getvariable('block')))
) < 10000;

SET VARIABLE first_landed = (SELECT min(landed_at) FROM drift_measured);

-- Requests give the arguments only where the calls do not.
CREATE OR REPLACE TEMP TABLE drift_given AS
SELECT run, deployment, name, args, 'calls' AS source
FROM (
    SELECT hash(run_id) AS run, name, args FROM tool_calls
    WHERE landed_at >= getvariable('first_landed') AND args_state IN ('whole', 'partial')
) JOIN drift_measured USING (run)
WHERE has_calls;

INSERT INTO drift_given
SELECT run, deployment, name, args, 'requests'
FROM (
    SELECT hash(run_id) AS run, name, args FROM tool_requests
    WHERE landed_at >= getvariable('first_landed') AND args_state IN ('whole', 'partial')
) JOIN drift_measured USING (run) ANTI JOIN drift_given USING (run);

-- Each distinct set of arguments is read once, down to the keys of the objects inside it.
CREATE OR REPLACE TEMP TABLE drift_leaves AS
WITH RECURSIVE nodes(deployment, name, given, depth, key, value) AS (
    SELECT deployment, name, hash(deployment, name, args), 0, NULL::VARCHAR, args
    FROM (SELECT DISTINCT deployment, name, args FROM drift_given)
    UNION ALL
    SELECT deployment, name, given, depth + 1, concat_ws('.', key, unnest(json_keys(value))), unnest(json_extract(value, '$.*'))
    FROM nodes WHERE starts_with(value, '{') AND depth < 3
), leaves AS (
    SELECT deployment, name, given, key, trim(value, '"') AS text
    FROM nodes WHERE strlen(value) <= 64 AND left(value, 1) NOT IN ('{', '[') AND value::VARCHAR <> 'null'
), keys AS (
    -- Identifiers and dates move on by themselves.
    SELECT key FROM (SELECT DISTINCT key FROM leaves)
    WHERE NOT regexp_matches(
        lower(regexp_replace(key, '([a-z])([A-Z])', '\1_\2', 'g')),
        '(^|[_. -])(id|uuid|number|no|zip|phone|date|day|weekday|month|year|time|timestamp|ts|at|seed|cursor)$'
    )
)
SELECT
    deployment, name, given, key,
    CASE WHEN regexp_full_match(text, '-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?') THEN try_cast(text AS DOUBLE) END AS amount,
    drift_level(amount, -2) AS level,
    -- Text with a digit is more often a date or an identifier than a choice.
    CASE WHEN NOT regexp_matches(text, '\d') THEN text END AS choice
FROM leaves SEMI JOIN keys USING (key)
WHERE NOT list_bool_or([contains(text, mark) FOR mark IN getvariable('unread')::VARCHAR[]]);

CREATE OR REPLACE TEMP TABLE drift_choices AS
SELECT deployment, name, key, choice, md5(choice)[:12] AS digest
FROM (SELECT DISTINCT deployment, name, key, choice FROM drift_leaves WHERE choice IS NOT NULL)
QUALIFY count(*) OVER (PARTITION BY deployment, name, key) <= 12;

CREATE OR REPLACE TEMP TABLE drift_values AS
WITH arguments AS (
    SELECT run, name, key, source, amount, level, digest
    FROM (SELECT run, source, hash(deployment, name, args) AS given FROM drift_given)
    JOIN (
        SELECT given, name, key, amount, level, digest FROM drift_leaves LEFT JOIN drift_choices USING (deployment, name, key, choice)
        WHERE level IS NOT NULL OR digest IS NOT NULL
    ) USING (given)
), priced AS (
    SELECT hash(run_id) AS run, error, input_tokens,
        coalesce(cache_read_tokens, 0) AS read, coalesce(cache_write_tokens, 0) AS written,
        (greatest(input_tokens::DOUBLE - read - written, 0) * input_price + read * cache_read_price
            + written * cache_write_price + output_tokens * output_price) / 1e6 + request_price AS cost
    FROM llm_calls AS calls
    SEMI JOIN drift_measured ON drift_measured.run = hash(run_id)
    LEFT JOIN drift_prices AS prices ON prices.model = calls.model AND prices.provider IS NOT DISTINCT FROM calls.provider
        AND input_tokens BETWEEN from_tokens AND to_tokens
    WHERE landed_at >= getvariable('first_landed') AND EXISTS (FROM drift_prices)
), usage(run, kind, amount, level) AS (
    SELECT run, 'tokens', tokens, drift_level(tokens, 1) FROM drift_measured WHERE tokens IS NOT NULL
    UNION ALL
    SELECT run, 'time', seconds, drift_level(seconds, -1) FROM drift_measured
    UNION ALL
    -- A run has a cost only if each of its model calls has one.
    SELECT run, 'cost', sum(cost), drift_level(sum(cost), -6) FROM priced WHERE NOT (error AND input_tokens IS NULL)
    GROUP BY run HAVING count(cost) = count(*)
)
SELECT run, kind, '' AS tool, ' ' || level AS detail, 'runs with ' || kind AS basis, amount FROM usage
UNION ALL
SELECT run, 'number', name, key || ' ' || max(level), concat_ws(' ', 'numbers for', key, 'in', source, 'of', name), max(amount)
FROM arguments WHERE level IS NOT NULL GROUP BY run, name, key, source
UNION ALL
SELECT DISTINCT run, 'choice', name, key || ' ' || digest, concat_ws(' ', 'choices for', key, 'in', source, 'of', name), NULL
FROM arguments WHERE digest IS NOT NULL;

DROP TABLE drift_measured;
DROP TABLE drift_given;
DROP TABLE drift_leaves;
