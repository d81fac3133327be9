-- The commonest scopes of the traces first seen since $since that gave no run: the place to look when spans arrive and
-- runs do not.
SELECT
    coalesce(nullif(scope_name, ''), '(unnamed)') AS scope,
    count(*) AS spans,
    min(resource ->> '/telemetry.sdk.language') AS language,
    coalesce(min(DISTINCT attributes ->> '/gen_ai.operation.name', 5), []) AS operations
FROM spans
SEMI JOIN (
    SELECT replace(trace_id::VARCHAR, '-', '') AS trace_id FROM traces WHERE landed_at >= $since
    EXCEPT SELECT trace_id FROM runs WHERE landed_at >= $since
) USING (trace_id)
WHERE landed_at >= $since
GROUP BY ALL ORDER BY spans DESC, scope LIMIT 10
