-- Spans whose facts were read without some of their log events: the span or the event came at $landed_at.
CREATE OR REPLACE TEMP TABLE unread AS
SELECT DISTINCT trace_id, span_id
FROM (SELECT trace_id, span_id, landed_at FROM log_events WHERE landed_at >= $since) AS logs
JOIN (SELECT trace_id, span_id, landed_at FROM span_facts WHERE landed_at >= $since) AS facts USING (trace_id, span_id)
WHERE $landed_at IN (logs.landed_at, facts.landed_at)
