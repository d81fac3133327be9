-- A unit for each selected run.
INSERT INTO check_units
SELECT rowid, 'run', run_id, landed_at, requested, executed,
    complete AND requests_recorded = 'whole',
    complete AND calls_recorded = 'whole',
    CASE WHEN NOT complete THEN 'the run is incomplete: ' || coalesce(incomplete_reason, 'spans are missing') END,
    CASE WHEN paused THEN 'the run is paused for approval' END,
    seconds_taken(start_time, end_time, emitters)
FROM runs
WHERE {selected}
    AND landed_at >= $landed_since::TIMESTAMP AND landed_at < $landed_until::TIMESTAMP
    AND ($run_ids::VARCHAR IS NULL OR run_id IN (SELECT unnest(from_json($run_ids::VARCHAR, '["VARCHAR"]'))))
