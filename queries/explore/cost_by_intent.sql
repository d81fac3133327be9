-- Tokens and cost for each agent and intent, the dearest first.
--
-- The store holds no prices, so put yours in the list below. The rows there are examples. A name also covers its dated
-- versions: gpt-4o is gpt-4o-2024-08-06, and is not gpt-4o-mini. A call with no price or no token counts is never
-- taken as free: it is counted in unpriced_calls, and then usd is a lower bound, or NULL if no call has a price.
WITH prices(model, input, cache_read, cache_write, output) AS (VALUES  -- US dollars per million tokens
    ('gpt-4o', 2.50, 1.25, 2.50, 10.00),
    ('gpt-4o-mini', 0.15, 0.075, 0.15, 0.60),
    ('claude-sonnet-4-5', 3.00, 0.30, 3.75, 15.00),
    ('claude-haiku-4-5', 1.00, 0.10, 1.25, 5.00)
), calls AS (
    SELECT run_id, llm_calls.model, input_tokens, output_tokens,
        coalesce(cache_read_tokens, 0) AS read, coalesce(cache_write_tokens, 0) AS written,
        -- input_tokens includes the cached ones.
        ((input_tokens::DOUBLE - read - written) * prices.input + read::DOUBLE * cache_read
            + written::DOUBLE * cache_write + output_tokens::DOUBLE * prices.output) / 1e6 AS cost
    FROM llm_calls LEFT JOIN prices ON prices.model = regexp_replace(llm_calls.model, '-(\d{4}-\d\d-\d\d|\d{8})$', '')
    WHERE NOT error OR input_tokens IS NOT NULL
)
SELECT service, agent, intent,
    count(DISTINCT run_id) AS runs,
    sum(calls.input_tokens) AS input_tokens,
    sum(calls.output_tokens) AS output_tokens,
    round(sum(cost), 6) AS usd,
    round(sum(cost) / count(DISTINCT run_id), 6) AS usd_per_run,
    count(*) - count(cost) AS unpriced_calls,
    list_sort(list(DISTINCT calls.model) FILTER (cost IS NULL)) AS unpriced_models
FROM calls JOIN runs USING (run_id)
GROUP BY service, agent, intent
ORDER BY usd DESC NULLS LAST, input_tokens DESC NULLS LAST, service, agent, intent;
