-- The scope's runs that lack a stored verdict: those that have changed, or $every one. Only $run_ids, if it is given.
-- $earliest only lessens how much is read.
SELECT run_id, start_time, landed_at, run_id IN (SELECT run_id FROM page_changed) AS changed
FROM page_runs
WHERE start_time >= $earliest AND ($every OR changed)
    AND ($run_ids::VARCHAR[] IS NULL OR list_contains($run_ids::VARCHAR[], run_id))
