-- Each tool's complete runs over all strata. Only here do runs count whose stratum the baseline lacks, and each run of a burst.
-- Of the window's x1, `unmatched` are such runs, and `of_new_intents` have an intent that the baseline lacks at any hour.
WITH strata AS (
    SELECT
        look, intent, phase, source, sum(whole0) = 0 AS is_unmatched,
        sum(sum(whole0)) OVER (PARTITION BY look, intent) = 0 AS is_new
    FROM drift_strata
    WHERE list_contains($looks::INTEGER[], look)
    GROUP BY look, intent, phase, source
), paths AS (
    SELECT look, side, is_unmatched, is_new, if(source = 'calls', calls, requests) AS path, sum(runs) AS runs
    FROM drift_placed JOIN strata USING (look, intent, phase) JOIN drift_profiles USING (profile)
    WHERE NOT adopted AND if(source = 'calls', calls, requests) IS NOT NULL
    GROUP BY ALL
), totals AS (
    SELECT look, sum(runs * (1 - side))::BIGINT AS n0, sum(runs * side)::BIGINT AS n1 FROM paths GROUP BY look
)
SELECT
    look, tool, n0, n1, sum(runs * (1 - side))::BIGINT AS x0, sum(runs * side)::BIGINT AS x1,
    sum(runs * side * is_unmatched::INTEGER)::BIGINT AS unmatched, sum(runs * side * is_new::INTEGER)::BIGINT AS of_new_intents
FROM (SELECT *, unnest(list_distinct(path)) AS tool FROM paths) JOIN totals USING (look)
GROUP BY ALL
ORDER BY look, x1 DESC, tool;
