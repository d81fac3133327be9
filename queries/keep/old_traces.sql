-- The traces with nothing in them since $before, and for each whether a conversation still needs it.
-- A record dated in the future counts from when it landed, or a wrong clock would keep it for ever.
-- The temporary table `unlanded` has the traces that wait in the inbox or were set aside.
CREATE OR REPLACE TEMP TABLE old_traces AS
WITH RECURSIVE
records AS NOT MATERIALIZED (
    SELECT trace_id, greatest(start_time, end_time)::TIMESTAMP AS time, landed_at FROM spans
    UNION ALL
    SELECT trace_id, time::TIMESTAMP, landed_at FROM log_events
    UNION ALL
    SELECT trace_id, time, arrived FROM unlanded
),
old AS (
    SELECT DISTINCT trace_id FROM records WHERE time < $before OR landed_at < $before
    EXCEPT
    SELECT trace_id FROM records WHERE time >= $before AND landed_at >= $before
),
talks AS (
    SELECT trace_id, conversation_id, least(end_time, landed_at) AS time FROM runs WHERE conversation_id IS NOT NULL
    UNION ALL
    SELECT trace_id, conversation_id, least(time, arrived) FROM unlanded WHERE conversation_id IS NOT NULL
),
-- A trace can hold runs of two conversations, and then keeping one keeps the other.
going_on AS (
    SELECT conversation_id FROM talks WHERE time >= $idle_since OR trace_id NOT IN (FROM old)
    UNION
    SELECT sibling.conversation_id
    FROM going_on JOIN talks USING (conversation_id) JOIN talks AS sibling USING (trace_id)
)
SELECT trace_id, trace_id IN (SELECT trace_id FROM talks SEMI JOIN going_on USING (conversation_id)) AS needed
FROM old
