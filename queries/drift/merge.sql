-- After counts from elsewhere were appended: the tables as one store holding all the runs would have made them.
CREATE OR REPLACE TEMP TABLE drift_tally AS
SELECT
    service, agent, coalesce(environment, '') AS environment,  -- older baselines have none
    side, intent, question, slot, profile, setup, tool_set, bindings,
    sum(runs)::BIGINT AS runs, min(first_seen) AS first_seen, min(example) AS example
FROM drift_tally
GROUP BY ALL;

CREATE OR REPLACE TEMP TABLE drift_profiles AS SELECT DISTINCT ON (profile) * FROM drift_profiles;

CREATE OR REPLACE TEMP TABLE drift_conditions AS SELECT DISTINCT * FROM drift_conditions;
