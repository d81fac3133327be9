-- How much each feature's share swings within the baseline: each of its days against the others, within strata.
-- With a day's excess e and its variance v if nothing swung: the sums of e² - v and of v², the mean v, and the days.
WITH weights AS (
    SELECT look, stratum, day, profile, source, sum(runs) AS runs
    FROM drift_cells JOIN drift_sources USING (look)
    WHERE side = 0 AND NOT adopted AND list_contains($looks::INTEGER[], look)
    GROUP BY ALL
), daily AS (
    SELECT look, stratum, day, feature, sum(runs)::DOUBLE AS x FROM weights JOIN drift_features USING (profile, source)
    GROUP BY ALL
), totals AS (
    SELECT look, stratum, feature, sum(x) AS total FROM daily GROUP BY ALL
), days AS (
    SELECT
        own.look, own.feature, bases.day,
        sum(coalesce(daily.x, 0) - bases.x * own.total / basis.total) AS e,
        sum(bases.x * (basis.total - bases.x) * own.total * (basis.total - own.total)
            / (basis.total * basis.total * (basis.total - 1))) AS v
    FROM totals AS own
    JOIN drift_feature_names AS names ON names.feature = own.feature
    JOIN totals AS basis ON basis.stratum = own.stratum AND basis.feature = basis_feature
    JOIN daily AS bases ON bases.stratum = own.stratum AND bases.feature = basis_feature
    LEFT JOIN daily ON daily.stratum = own.stratum AND daily.feature = own.feature AND daily.day = bases.day
    WHERE own.total < basis.total
    GROUP BY ALL
)
SELECT look, kind, tool, detail, basis, sum(e * e - v), sum(v * v), avg(v), count(*)
FROM days JOIN drift_feature_names USING (feature)
WHERE v > 0
GROUP BY ALL
ORDER BY ALL;
