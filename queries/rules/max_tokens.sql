-- The model calls used no more tokens than this. A failed call that records none is taken to have used none.
WITH used AS (
    SELECT unit, sum(coalesce(input_tokens, 0)::DOUBLE + coalesce(output_tokens, 0)) AS tokens,
        bool_and(error OR (input_tokens IS NOT NULL AND output_tokens IS NOT NULL)) AS all_counted
    FROM check_llm_calls GROUP BY unit
)
SELECT contract, unit, if(tokens > amount, 'fail', 'unknown') AS verdict,
    CASE
        WHEN verdict = 'fail' THEN 'more than ' || counted(amount, 'token')
        WHEN lost IS NOT NULL THEN lost
        WHEN tokens IS NULL THEN 'no model call was recorded; use toolcheck.instrument()'
        ELSE 'a model call has no token counts' || remedy('tokens')
    END,
    CASE WHEN verdict = 'fail' THEN format('expected at most {}, got {:,}', counted(amount, 'token'), tokens::HUGEINT) END
FROM subjects_of('max_tokens') JOIN check_rules USING (contract) LEFT JOIN used USING (unit)
WHERE rule = 'max_tokens' AND (tokens > amount OR lost IS NOT NULL OR all_counted IS NOT true)
