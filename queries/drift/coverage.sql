-- For each comparison, by intent: its runs, how many of them are whole, and how many of those can be compared.
WITH in_play AS (
    -- With a season, baseline hours that the window does not have play no part.
    SELECT look, phase FROM drift_strata JOIN drift_comparisons USING (look) WHERE all1 > 0 OR season IS NULL
)
SELECT
    look, intent, source,
    sum(all0)::BIGINT AS all0, sum(all1)::BIGINT AS all1,
    sum(whole0)::BIGINT AS whole0, sum(whole1)::BIGINT AS whole1,
    sum(if(whole1 > 0, whole0, 0))::BIGINT AS compared0, sum(if(whole0 > 0, whole1, 0))::BIGINT AS compared1
FROM drift_strata SEMI JOIN in_play USING (look, phase)
GROUP BY ALL
ORDER BY ALL;
