-- The traces with one of $conversations, or with all of $attributes: on a run, or on any one span and its resource.
WITH described AS (
    SELECT trace_id, conversation_id, attributes FROM runs
    UNION ALL
    SELECT
        trace_id, conversation_id,
        CASE WHEN len($attributes::STRUCT(pointer VARCHAR, "values" VARCHAR[])[]) > 0
            THEN json_merge_patch(resources.labels, coalesce(span_facts.labels, '{}')) END
    FROM span_facts JOIN resources USING (resource)
)
SELECT DISTINCT trace_id FROM described
WHERE list_contains($conversations::VARCHAR[], conversation_id) OR list_bool_and([
    list_contains(pair."values", attributes ->> pair.pointer) IS true
    FOR pair IN $attributes::STRUCT(pointer VARCHAR, "values" VARCHAR[])[]
])
