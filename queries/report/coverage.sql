-- For each service and set of emitters among the runs in `selected`: how many runs lack each thing that rules need.
WITH
of_calls AS (
    SELECT
        run_id,
        bool_or(args_state = 'missing') AS arguments,
        bool_or(result IS NULL AND error IS NOT true) AS results,
        bool_or(function IS NULL) AS functions
    FROM tool_calls SEMI JOIN selected USING (run_id) GROUP BY run_id
),
of_model_calls AS (
    SELECT run_id, bool_or(input_tokens IS NULL OR output_tokens IS NULL) AS tokens, bool_and(tool_set_id IS NULL) AS offered
    FROM llm_calls SEMI JOIN selected USING (run_id) WHERE NOT error GROUP BY run_id
)
SELECT
    service, emitters, min(attributes ->> '/telemetry.sdk.language') AS language,
    count(*) AS runs, count(of_calls.run_id) AS runs_with_calls,
    {
        requests: count(*) FILTER (requests_recorded <> 'whole'),
        calls: count(*) FILTER (calls_recorded <> 'whole'),
        arguments: count(*) FILTER (arguments OR executed IS NULL),
        results: count(*) FILTER (results OR executed IS NULL),
        functions: count(*) FILTER (functions OR executed IS NULL),
        offered: count(*) FILTER (offered OR llm_calls = 0),
        tokens: count(*) FILTER (tokens OR llm_calls = 0),
        input: count(*) FILTER (input IS NULL),
        output: count(*) FILTER (output IS NULL),
        intent: count(*) FILTER (intent IS NULL),
        conversation: count(*) FILTER (conversation_id IS NULL)
    } AS lacking,
    histogram(if(incomplete_code = 'spans_missing', 'some of its spans have not arrived', incomplete_reason)) AS incomplete
FROM selected LEFT JOIN of_calls USING (run_id) LEFT JOIN of_model_calls USING (run_id)
GROUP BY service, emitters
ORDER BY runs DESC, service, emitters
