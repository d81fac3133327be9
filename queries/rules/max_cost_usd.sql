-- The model calls cost no more than this. A call with no known price is unknown, never free.
-- check_prices (checking/prices.py) is in dollars per million tokens, with a row for each tier of input size.
-- check_costs has the calls with a service tier, searches and the like, priced already.
WITH priced AS (
    SELECT unit, calls.model, error, check_costs.doubt AS unpriced,
        coalesce(cache_read_tokens, 0) AS read, coalesce(cache_write_tokens, 0) AS written,
        input_tokens IS NOT NULL AND output_tokens IS NOT NULL AS has_tokens,
        coalesce(check_costs.cost, (greatest(coalesce(input_tokens, 0)::DOUBLE - read - written, 0) * input_price + read * cache_read_price
            + written * cache_write_price + coalesce(output_tokens, 0) * output_price) / 1e6
            + if(error, 0, request_price)) AS cost
    FROM check_llm_calls AS calls
    LEFT JOIN check_costs USING (run_id, span_id)
    LEFT JOIN check_prices AS prices
        ON prices.model = calls.model AND prices.provider IS NOT DISTINCT FROM calls.provider
        AND period = time_bucket(INTERVAL 30 MINUTE, start_time)
        AND coalesce(input_tokens, 0) BETWEEN from_tokens AND to_tokens
), spent AS (
    SELECT unit, round(sum(cost), 10) AS cost,
        min(CASE
            WHEN error AND NOT has_tokens THEN NULL
            WHEN NOT has_tokens THEN {cause: 'a model call has no token counts', unrecorded: 'tokens'}
            WHEN model IS NULL THEN {cause: 'a model call does not name its model', unrecorded: NULL}
            WHEN unpriced IS NOT NULL THEN {cause: unpriced, unrecorded: NULL}
            WHEN priced.cost IS NULL THEN
                {cause: format('the price of {} is not known; give it under prices:', clipped(model, 100)), unrecorded: NULL}
        END) AS doubt
    FROM priced GROUP BY unit
)
SELECT contract, [unit], if(cost > amount, 'fail', 'unknown') AS verdict,
    if(verdict = 'fail', 'cost more than $' || spelled(amount),
        coalesce(lost, doubt.cause, 'no model call was recorded; use toolcheck.instrument()')),
    CASE WHEN verdict = 'fail' THEN format('expected to cost at most ${}, got ${}', spelled(amount), spelled(cost)) END,
    CASE WHEN verdict = 'unknown' AND lost IS NULL THEN doubt.unrecorded END AS unrecorded
FROM subjects_of('max_cost_usd') LEFT JOIN (SELECT *, true AS any_call FROM spent) USING (unit)
WHERE cost > amount OR lost IS NOT NULL OR doubt IS NOT NULL OR any_call IS NULL
