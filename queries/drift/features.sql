-- Step 2: each distinct profile to its yes-or-no features, once for its calls and once for its requests.

CREATE OR REPLACE TEMP MACRO drift_basis(name) AS hash('basis', '', '', name);

CREATE OR REPLACE TEMP TABLE drift_features AS
WITH paths AS (
    SELECT profile, 'calls' AS source, calls AS path, marks, len(calls) <> len(requests) AS unpaired
    FROM drift_profiles WHERE calls IS NOT NULL
    UNION ALL
    SELECT profile, 'requests', requests, marks, len(calls) <> len(requests) FROM drift_profiles WHERE requests IS NOT NULL
), uses AS (
    SELECT profile, source, tool, count(*) AS times
    FROM (SELECT profile, source, unnest(path) AS tool FROM paths)
    GROUP BY ALL
), of_paths(profile, source, kind, tool, detail) AS (
    SELECT profile, source, 'basis', '', '' FROM paths
    UNION ALL SELECT profile, source, 'uses', tool, '' FROM uses
    -- An empty name marks the start and the end.
    UNION ALL SELECT DISTINCT profile, source, 'next', unnest([''] || path), unnest(path || ['']) FROM paths
    UNION ALL SELECT profile, source, 'repeat', tool, steps::VARCHAR
        FROM uses JOIN unnest([2, 3, 5, 10]) AS t(steps) ON times >= steps
    UNION ALL SELECT profile, source, 'repeat', '', ''
        FROM paths WHERE list_bool_or([path[i] = path[i - 1] FOR i IN range(2, len(path) + 1)])
    UNION ALL SELECT profile, source, 'length', '', steps::VARCHAR
        FROM paths JOIN unnest([2, 3, 5, 8, 13, 21]) AS t(steps) ON len(path) >= steps
), marked AS (
    SELECT *, CASE WHEN kind IN ('number', 'tokens', 'cost', 'time') THEN split_part(detail, ' ', -1)::INTEGER END AS level
    FROM (SELECT profile, source, unnest(marks, recursive := true) FROM paths)
), thresholds AS (
    -- A number has the feature "at least this level" for each level up to its own. Only levels that occur, and those
    -- just above them, tell runs apart.
    SELECT DISTINCT basis, level + above AS threshold, regexp_replace(detail, '\S+$', threshold::VARCHAR) AS at_least
    FROM (SELECT DISTINCT basis, detail, level FROM marked WHERE level IS NOT NULL), (VALUES (0), (1)) AS t(above)
)
SELECT profile, source, hash(kind, tool, detail, basis) AS feature, kind, tool, detail, basis
FROM (
    SELECT *, 'paths' AS basis FROM of_paths
    UNION ALL BY NAME
    SELECT * EXCLUDE (level) FROM marked WHERE level IS NULL
    UNION ALL BY NAME
    SELECT profile, source, kind, tool, at_least AS detail, basis FROM marked JOIN thresholds USING (basis) WHERE level >= threshold
    UNION ALL BY NAME
    SELECT profile, source, unnest(if(unpaired, ['basis', 'unpaired'], ['basis'])) AS kind, '' AS tool, '' AS detail,
        'both sides' AS basis
    FROM paths WHERE unpaired IS NOT NULL
);

CREATE OR REPLACE TEMP TABLE drift_feature_names AS
SELECT DISTINCT feature, kind, tool, detail, basis, drift_basis(basis) AS basis_feature FROM drift_features
UNION ALL
SELECT hash('novel', '', '', 'paths'), 'novel', '', '', 'paths', drift_basis('paths');
