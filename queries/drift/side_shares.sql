-- For the side-by-side table: in each stratum, x of n runs have a feature. Strata that one side lacks are included.
WITH names AS (
    FROM drift_feature_names WHERE kind IN ('basis', 'uses', 'error', 'argument', 'choice', 'contract')
), counted AS (
    SELECT look, stratum, feature, sum(n0)::BIGINT AS x0, sum(n1)::BIGINT AS x1
    FROM drift_weights
    JOIN drift_sources USING (look)
    JOIN (FROM drift_features SEMI JOIN names USING (feature)) USING (profile, source)
    GROUP BY ALL
), bases AS (
    SELECT look, stratum, feature AS basis_feature, x0 AS n0, x1 AS n1 FROM counted
)
SELECT look, kind, tool, detail, basis, list([n0, n1, coalesce(x0, 0), coalesce(x1, 0)] ORDER BY stratum)
FROM (SELECT DISTINCT look, feature FROM counted)
JOIN (FROM names WHERE kind <> 'basis') USING (feature)
JOIN bases USING (look, basis_feature)
LEFT JOIN counted USING (look, stratum, feature)
GROUP BY look, kind, tool, detail, basis
ORDER BY look, kind, tool, detail, basis;
