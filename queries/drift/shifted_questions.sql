-- The questions of the window's runs that make up one shift: those with a feature that rose, or without one that fell.
-- Each weighs as much as its stratum's baseline runs did otherwise.
WITH asked AS (
    SELECT hash($kind::VARCHAR, $tool::VARCHAR, $detail::VARCHAR, $basis::VARCHAR) AS shifted
), own AS (
    SELECT profile, bool_or(feature = shifted) AS has
    FROM drift_features, asked
    WHERE source = $source AND feature IN (shifted, drift_basis($basis::VARCHAR))
    GROUP BY profile
), cells AS (
    SELECT stratum, question, runs, has OR coalesce(x1, 0) > 0 AS has
    FROM drift_cells JOIN own USING (profile)
    LEFT JOIN (SELECT stratum, profile, x1 FROM drift_novel WHERE $kind = 'novel') USING (stratum, profile)
    WHERE look = $look AND side = 1 AND question IS NOT NULL
)
SELECT question, sum(runs * if($rose, 1 - x0 / n0, x0 / n0)) AS weight
FROM cells JOIN (SELECT stratum, n0, x0 FROM drift_tables, asked WHERE look = $look AND feature = shifted) USING (stratum)
WHERE has = $rose
GROUP BY question HAVING weight > 0
ORDER BY question;
