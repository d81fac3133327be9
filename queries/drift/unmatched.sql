-- Each tool's complete runs over all strata. Only here do runs count whose stratum the baseline lacks.
-- Of the window's x1, `unmatched` are such runs, and `of_new_intents` have an intent that the baseline lacks at any hour.
WITH strata AS (
    SELECT
        look, stratum, source, whole0 = 0 AS is_unmatched,
        sum(whole0) OVER (PARTITION BY look, intent) = 0 AS is_new
    FROM drift_strata
    WHERE look = $look
), uses AS (
    SELECT n0, n1, is_unmatched, is_new, unnest(list_distinct(if(source = 'calls', calls, requests))) AS tool
    FROM drift_weights JOIN strata USING (look, stratum) JOIN drift_profiles USING (profile)
)
SELECT
    tool, sum(n0)::BIGINT AS x0, sum(n1)::BIGINT AS x1,
    sum(n1 * is_unmatched::INTEGER)::BIGINT AS unmatched, sum(n1 * is_new::INTEGER)::BIGINT AS of_new_intents
FROM uses
GROUP BY tool
ORDER BY x1 DESC, tool;
