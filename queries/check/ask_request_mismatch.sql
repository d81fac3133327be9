-- The distinct pairs of a request and its call that are not plainly the same, for Python to look into.
-- Where spans are missing, only an id can be trusted to pair the two.

-- As constants, these let scans skip other runs' rows. A page's few runs may lie far apart, so each is listed.
SET VARIABLE landings = (
    SELECT {first: min(landed_at), last: max(landed_at),
        each: (SELECT if(count(*) <= 100, list(landed_at), NULL) FROM (SELECT landed_at FROM check_units LIMIT 101))}
    FROM check_units
);
CREATE OR REPLACE TEMP MACRO is_of_units(landed) AS
    landed BETWEEN (getvariable('landings')).first AND (getvariable('landings')).last
    AND ((getvariable('landings')).each IS NULL OR list_contains((getvariable('landings')).each, landed));

CREATE OR REPLACE TEMP TABLE check_questions AS
WITH candidates AS (
    -- Nearly every call is just its request. Hashes find the rest without holding all the arguments in memory.
    SELECT run_id, landed_at, request_step, call_id, name, args
    FROM tool_calls
    WHERE is_of_units(landed_at) AND request_step IS NOT NULL AND NOT inferred
        AND hash(run_id, request_step, name, args::VARCHAR) NOT IN (
            SELECT hash(run_id, step, name, args::VARCHAR) FROM tool_requests WHERE is_of_units(landed_at)
        )
), differing AS MATERIALIZED (
    SELECT calls.run_id, calls.landed_at, requests.call_id = calls.call_id AS same_id,
        requests.name AS asked, calls.name AS ran, requests.args AS asked_args, calls.args AS ran_args
    FROM tool_requests AS requests
    JOIN candidates AS calls
        ON requests.run_id = calls.run_id AND requests.landed_at = calls.landed_at AND requests.step = calls.request_step
    WHERE requests.name <> calls.name OR requests.args::VARCHAR <> calls.args::VARCHAR
)
SELECT asked, ran,
    CASE WHEN asked = ran THEN asked_args::VARCHAR END AS asked_args,
    CASE WHEN asked = ran THEN ran_args::VARCHAR END AS ran_args,
    list(unit) AS units
FROM differing JOIN check_runs USING (run_id, landed_at)
WHERE (lost IS NULL OR same_id) AND (
    -- Most differences are filled-in defaults, which leave every key that was asked for as it was.
    asked <> ran OR list_bool_or(list_transform(
        list_transform(json_keys(asked_args), lambda key: '/' || replace(replace(key, '~', '~0'), '/', '~1')),
        lambda key: json_extract(asked_args, key)::VARCHAR IS DISTINCT FROM json_extract(ran_args, key)::VARCHAR
    ))
)
GROUP BY ALL
