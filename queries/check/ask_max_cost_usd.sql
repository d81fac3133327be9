-- The models that Python must price. Some prices change with the date, and some on the half hour.
SELECT DISTINCT provider, model, time_bucket(INTERVAL 30 MINUTE, start_time) AS period
FROM check_llm_calls SEMI JOIN subjects_of('max_cost_usd') USING (unit)
WHERE model IS NOT NULL
