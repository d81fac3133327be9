-- Step 5: the features that might have shifted, with their tables for the exact test, and how many were tested.
-- $smallest is the least share of runs worth testing.
WITH totals AS (
    SELECT look, basis_feature, sum(n1) AS basis_runs FROM drift_bases GROUP BY ALL
), tested AS (
    SELECT look, feature, excess, variance,
        count(*) OVER (PARTITION BY look, kind IN ('number', 'choice', 'tokens', 'cost', 'time')) AS tests
    FROM drift_sums
    JOIN drift_feature_names USING (feature)
    JOIN (SELECT look, basis_runs AS runs FROM totals WHERE basis_feature = drift_basis('paths')) USING (look)
    -- A tool that comes or goes matters however rare it is.
    WHERE variance > 0 AND (found >= $smallest * runs OR (kind = 'uses' AND found >= 10))
), candidates AS (
    -- No exact test reaches the level alpha / tests with a z² below its negative logarithm.
    SELECT look, feature, tests FROM tested JOIN drift_comparisons USING (look)
    WHERE excess * excess / variance >= ln(if(feature = hash('novel', '', '', 'paths'), 1, tests) / alpha)
), listed AS (
    SELECT look, feature, tests, list([n0, n1, x0, x1]) AS tables
    FROM drift_tables JOIN candidates USING (look, feature)
    GROUP BY ALL
)
SELECT look, kind, tool, detail, basis, basis_runs::BIGINT, tests, tables
FROM listed JOIN drift_feature_names USING (feature) JOIN totals USING (look, basis_feature)
ORDER BY look, kind, tool, detail, basis;
