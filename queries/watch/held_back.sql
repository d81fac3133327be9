-- The runs of these traces, and those in any conversation of these services: a waiting span may belong to it.
SELECT run_id, landed_at
FROM runs
WHERE trace_id IN (SELECT unnest(from_json($trace_ids::VARCHAR, '["VARCHAR"]')))
    OR (conversation_id IS NOT NULL AND list_contains($services::VARCHAR[], coalesce(service, '')))
