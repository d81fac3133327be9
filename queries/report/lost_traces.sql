-- How many selected traces have a note that spans of them were dropped, and how many of those have no run left.
WITH notes AS (
    SELECT trace_id, service, make_timestamp(start_ns // 1000) AS start_time
    FROM span_facts LEFT JOIN resources USING (resource) WHERE kind = 'other' AND abandoned
), known AS (
    -- A note does not say which agent, intent or attributes the lost run had, so it may be any that is asked for.
    SELECT trace_id, false AS is_run, {in_service_and_time} AS selected
    FROM notes
    UNION ALL
    SELECT trace_id, true, {selected} FROM runs SEMI JOIN notes USING (trace_id)
)
SELECT count(*), count(*) FILTER (NOT has_run)
FROM (SELECT bool_or(is_run) AS has_run FROM known GROUP BY trace_id HAVING bool_or(selected))
