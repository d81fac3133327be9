-- Step 4: for each comparison, stratum and feature, the runs of each side that have it. 0 is the baseline, 1 the window.
--
-- Reads drift_placed (cells.sql) and drift_groups(look, intent, questions, groups), which drift/groups.py fills.
-- A stratum is the runs of one intent, phase of the season and group of questions.

-- A question with a group to itself has a negative group, and each of its runs counts. Others count once a day.
CREATE OR REPLACE TEMP TABLE drift_cells AS
SELECT
    drift_placed.* REPLACE (if(question_group > 0, 1, runs) AS runs),
    hash(look, intent, phase, question_group) AS stratum
FROM drift_placed
LEFT JOIN (SELECT look, intent, unnest(questions) AS question, unnest(groups) AS question_group FROM drift_groups)
    USING (look, intent, question)
QUALIFY question_group IS NULL OR question_group < 0
    OR row_number() OVER (PARTITION BY look, side, intent, question, phase, day ORDER BY hash(example)) = 1;

CREATE OR REPLACE TEMP TABLE drift_weights AS
SELECT weights.*, calls IS NOT NULL AS has_calls, requests IS NOT NULL AS has_requests
FROM (
    SELECT
        look, stratum, intent, phase, profile, adopted,
        sum(runs * (1 - side))::BIGINT AS n0, sum(runs * side)::BIGINT AS n1
    FROM drift_cells
    GROUP BY ALL
) AS weights
JOIN drift_profiles USING (profile)
WHERE NOT (adopted AND (calls IS NOT NULL OR requests IS NOT NULL));

-- Calls, unless requests were recorded for clearly more of either side's runs.
CREATE OR REPLACE TEMP TABLE drift_sources AS
SELECT look, if(
    sum(n0 * has_calls::INTEGER) >= 0.99 * sum(n0 * has_requests::INTEGER)
    AND sum(n1 * has_calls::INTEGER) >= 0.99 * sum(n1 * has_requests::INTEGER), 'calls', 'requests'
) AS source
FROM drift_weights
GROUP BY look;

CREATE OR REPLACE TEMP TABLE drift_strata AS
SELECT
    look, stratum, intent, phase, source,
    sum(n0)::BIGINT AS all0, sum(n1)::BIGINT AS all1,
    sum(n0 * if(source = 'calls', has_calls, has_requests)::INTEGER)::BIGINT AS whole0,
    sum(n1 * if(source = 'calls', has_calls, has_requests)::INTEGER)::BIGINT AS whole1
FROM drift_weights JOIN drift_sources USING (look)
GROUP BY ALL;

-- Only strata with whole runs on both sides can be compared, but a step is known from any group of the baseline.
CREATE OR REPLACE TEMP VIEW drift_compared AS
SELECT weights.look, stratum, weights.intent, profile, feature, kind = 'next' AS is_step, n0, n1
FROM drift_weights AS weights
JOIN (
    SELECT stratum, source FROM drift_strata
    QUALIFY whole0 > 0 AND sum(whole1) OVER (PARTITION BY look, intent, phase) > 0
) USING (stratum)
JOIN drift_features USING (profile, source);

CREATE OR REPLACE TEMP TABLE drift_counts AS
SELECT look, stratum, intent, feature, is_step, sum(n0)::BIGINT AS x0, sum(n1)::BIGINT AS x1
FROM drift_compared
GROUP BY ALL;

-- A run is novel if it takes a step that no other baseline run of its intent took.
CREATE OR REPLACE TEMP TABLE drift_novel AS
WITH rare AS (
    SELECT look, intent, feature, sum(x0) AS seen FROM drift_counts WHERE is_step GROUP BY ALL HAVING sum(x0) <= 1
)
SELECT look, stratum, profile, n0 AS x0, if(min(seen) = 0, n1, 0) AS x1
FROM drift_compared JOIN rare USING (look, intent, feature)
GROUP BY look, stratum, profile, n0, n1;

INSERT INTO drift_counts BY NAME
SELECT look, stratum, hash('novel', '', '', 'paths') AS feature, sum(x0) AS x0, sum(x1) AS x1
FROM drift_novel
GROUP BY ALL;

CREATE OR REPLACE TEMP TABLE drift_bases AS
SELECT look, stratum, feature AS basis_feature, x0 AS n0, x1 AS n1
FROM drift_counts SEMI JOIN (FROM drift_feature_names WHERE kind = 'basis') USING (feature)
WHERE x0 > 0 AND x1 > 0;

-- The two-by-two tables: x of n runs have the feature.
CREATE OR REPLACE TEMP VIEW drift_tables AS
SELECT drift_counts.look, stratum, feature, n0, n1, x0, x1
FROM drift_counts
JOIN (FROM drift_feature_names WHERE kind <> 'basis') USING (feature)
JOIN drift_bases USING (stratum, basis_feature);

-- Summed over strata: how far the window's count lies from its mean if nothing changed, and its variance.
CREATE OR REPLACE TEMP TABLE drift_sums AS
SELECT
    look, feature,
    sum(x0 + x1) AS found,
    sum(x1 - n1 * (x0 + x1) / (n0 + n1)) AS excess,
    sum(n0 / (n0 + n1) * n1 / (n0 + n1) * (x0 + x1) * (n0 + n1 - x0 - x1) / (n0 + n1 - 1)) AS variance
FROM drift_tables
GROUP BY ALL;
