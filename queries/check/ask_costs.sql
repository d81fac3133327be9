-- The model calls that Python must price one by one, since more than their token totals counts.
SELECT run_id, span_id, provider, model, start_time, error, input_tokens, output_tokens, cache_read_tokens,
    cache_write_tokens, billing
FROM llm_calls
SEMI JOIN (FROM check_members SEMI JOIN subjects_of('max_cost_usd') USING (unit)) USING (run_id, landed_at)
WHERE billing IS NOT NULL
