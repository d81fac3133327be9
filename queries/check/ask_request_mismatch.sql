-- The distinct pairs of a request and its call that are not plainly the same, for Python to look into.
-- Where spans are missing, only an id can be trusted to pair the two.
CREATE OR REPLACE TEMP TABLE check_questions AS
WITH differing AS MATERIALIZED (
    SELECT calls.run_id, calls.landed_at, requests.call_id = calls.call_id AS same_id,
        requests.name AS asked, calls.name AS ran, requests.args AS asked_args, calls.args AS ran_args
    FROM tool_calls AS calls
    JOIN tool_requests AS requests ON requests.run_id = calls.run_id AND requests.step = calls.request_step
    WHERE NOT calls.inferred
        AND calls.landed_at >= $first_landed::TIMESTAMP AND requests.landed_at >= $first_landed::TIMESTAMP
        AND (requests.name <> calls.name OR requests.args::VARCHAR <> calls.args::VARCHAR)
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
