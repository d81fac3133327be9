-- A run to compare one with: among the agent's recent runs of the same intent and environment, the latest on the
-- commonest path.
WITH recent AS (
    SELECT run_id, start_time, path FROM page_traffic
    WHERE has_path AND start_time BETWEEN $time - INTERVAL 7 DAY AND $time AND place IN (
        SELECT place FROM page_traffic
        WHERE start_time BETWEEN $time - INTERVAL 7 DAY AND $time AND environment IS NOT DISTINCT FROM $environment
        ORDER BY start_time DESC LIMIT 500
    )
)
SELECT arg_max(run_id, start_time) FROM recent WHERE run_id <> $run_id
GROUP BY path ORDER BY count(*) DESC, max(start_time) DESC LIMIT 1
