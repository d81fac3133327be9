-- Step 6: the cells behind each finding. Reads drift_marked(finding, look, kind, tool, detail, basis, direction).
--
-- A cell's residual is how many more of its runs are affected than its stratum's share predicts, and its variance is
-- that of the residual. A run is affected if it has a feature that rose, or lacks one that fell.

CREATE OR REPLACE TEMP TABLE drift_affected AS
WITH cells AS (
    FROM drift_cells WHERE look IN (SELECT look FROM drift_marked)
), marked AS (
    SELECT *, hash(kind, tool, detail, basis) AS feature, drift_basis(basis) AS basis_feature
    FROM drift_marked JOIN drift_sources USING (look)
), profiles AS (
    SELECT finding, look, profile, kind, direction, basis_feature, bool_or(own.feature = marked.feature) AS has
    FROM marked JOIN (SELECT profile, source, feature FROM drift_features) AS own USING (source)
    GROUP BY ALL
    HAVING bool_or(own.feature = basis_feature)
), flagged AS (
    SELECT finding, cells.*,
        if(kind = 'novel', coalesce(if(side = 0, novel.x0, novel.x1), 0) > 0, has) = (direction > 0) AS affected
    FROM cells
    JOIN profiles USING (look, profile)
    JOIN (SELECT stratum, basis_feature FROM drift_bases) USING (stratum, basis_feature)
    LEFT JOIN (SELECT stratum, profile, x0, x1 FROM drift_novel) AS novel USING (stratum, profile)
    WHERE NOT adopted
    UNION ALL
    SELECT finding, cells.* REPLACE (0::UBIGINT AS stratum), if(source = 'calls', calls, requests) IS NULL
    FROM cells JOIN marked USING (look) JOIN drift_profiles USING (profile)
    WHERE kind = 'incomplete' AND NOT (adopted AND coalesce(calls, requests) IS NOT NULL)
    UNION ALL
    SELECT finding, drift_placed.*, 0::UBIGINT, list_contains(if(source = 'calls', calls, requests), tool)
    FROM drift_placed JOIN marked USING (look) JOIN drift_profiles USING (profile)
    WHERE basis = 'any intent' AND NOT adopted AND if(source = 'calls', calls, requests) IS NOT NULL
), strata AS (
    SELECT
        finding, stratum,
        sum(runs * affected::INTEGER) / sum(runs) AS share,
        sum(runs * side * affected::INTEGER) - sum(runs * side) * share AS excess
    FROM flagged
    GROUP BY finding, stratum
)
SELECT
    finding, side, stratum, profile, slot, setup, tool_set, bindings, runs, first_seen, example, affected,
    runs * (affected::INTEGER - share) AS residual,
    runs * share * (1 - share) AS variance,
    round(excess, 3) AS stratum_excess
FROM flagged JOIN strata USING (finding, stratum);
