-- The model calls used no more tokens than this. A failed call that records none is taken to have used none.
WITH members AS MATERIALIZED (
    SELECT unit, runs.run_id, runs.landed_at, llm_calls,
        input_tokens IS NOT NULL OR output_tokens IS NOT NULL AS has_counts,
        coalesce(input_tokens, 0)::DOUBLE + coalesce(output_tokens, 0) AS tokens
    FROM check_members JOIN runs ON runs.rowid = run_row
), uncounted AS (
    SELECT unit FROM members WHERE llm_calls > 0 AND NOT has_counts
    UNION ALL
    SELECT unit FROM llm_calls JOIN (FROM members WHERE has_counts) USING (run_id, landed_at)
    WHERE NOT error AND (input_tokens IS NULL OR output_tokens IS NULL)
        OR (billing ->> 'asked_advisor') IS NOT NULL AND (billing ->> 'advisors') IS NULL
), used AS (
    SELECT unit, sum(tokens) AS tokens, sum(llm_calls) AS llm_calls FROM members GROUP BY unit
), judged AS (
    SELECT contract, amount, lost, llm_calls > 0 AS has_model_calls, CASE WHEN tokens > amount THEN tokens END AS too_many,
        list(unit) AS units
    FROM subjects_of('max_tokens') JOIN used USING (unit)
    WHERE tokens > amount OR lost IS NOT NULL OR llm_calls = 0 OR unit IN (FROM uncounted)
    GROUP BY ALL
)
SELECT contract, units, if(too_many IS NULL, 'unknown', 'fail'),
    CASE
        WHEN too_many IS NOT NULL THEN 'more than ' || counted(amount, 'token')
        WHEN lost IS NOT NULL THEN lost
        WHEN has_model_calls THEN 'a model call has no token counts'
        ELSE 'no model call was recorded; use toolcheck.instrument()'
    END,
    format('expected at most {}, got {:,}', counted(amount, 'token'), too_many::HUGEINT),
    CASE WHEN too_many IS NULL AND lost IS NULL AND has_model_calls THEN 'tokens' END AS unrecorded
FROM judged
