-- The commonest scopes of traces that gave no run: the place to look when spans arrive and runs do not.
SELECT coalesce(nullif(scope_name, ''), '(unnamed)')
FROM spans ANTI JOIN runs USING (trace_id)
GROUP BY ALL ORDER BY count(*) DESC, 1 LIMIT 10
