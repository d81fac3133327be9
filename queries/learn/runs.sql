-- The selected runs. A cell is one combination of service, agent and intent; everything is counted per cell first.
CREATE OR REPLACE TEMP TABLE learn_candidates AS
SELECT run_id, requested, executed, paused, landed_at,
    nullif(service, '') AS service, nullif(agent, '') AS agent, nullif(intent, '') AS intent,
    requests_recorded = 'whole' AS requests_whole,
    calls_recorded = 'whole' AS calls_whole,
    CASE
        WHEN NOT complete THEN 'incomplete'
        WHEN '' IN list_concat(requested, executed) THEN 'with a tool that has no name'
        WHEN calls_whole THEN NULL
        -- Requests alone teach less, so they are used only where no run has its calls.
        WHEN NOT requests_whole OR bool_or(complete AND calls_whole) OVER (PARTITION BY service, agent, intent)
            THEN 'whose calls were not recorded whole'
    END AS left_out
FROM runs
WHERE {selected}
