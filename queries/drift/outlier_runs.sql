-- The runs that `outliers` reads. Of the selected ones, those from $window_start on are the window.
-- tools is NULL where some may be missing, and question where it was not recorded.
CREATE OR REPLACE TEMP TABLE outlier_runs AS
WITH covered AS (
    SELECT
        run_id, trace_id, service, agent, environment, start_time, start_time >= $window_start AS in_window,
        CASE WHEN complete AND calls_recorded = 'whole' THEN executed
            WHEN complete AND requests_recorded = 'whole' THEN requested END AS tools,
        if(length(input) > 2000, left(input, 1000) || ' ' || right(input, 999), nullif(input, '')) AS question
    FROM runs WHERE {selected}
), baseline AS (
    SELECT run_id, service, agent, environment, tools FROM covered WHERE NOT in_window AND tools IS NOT NULL AND question IS NOT NULL
), sampled AS (
    SELECT unnest(min_by(run_id, hash(run_id), $most)) AS run_id FROM baseline GROUP BY service, agent, environment
    UNION
    -- A rare tool keeps some of its runs, or it would look new.
    SELECT unnest(min_by(run_id, hash(run_id), 10))
    FROM (SELECT run_id, service, agent, environment, unnest(list_distinct(tools)) AS tool FROM baseline)
    GROUP BY service, agent, environment, tool
)
FROM covered WHERE in_window OR run_id IN (FROM sampled);
