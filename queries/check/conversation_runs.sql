-- Every run of each conversation that a selected run belongs to. A run with no conversation id is one by itself.
INSERT INTO check_conversation_runs
WITH selected AS (
    SELECT unit, service, conversation_id FROM runs JOIN check_units ON runs.rowid = unit
), members AS (
    SELECT runs.rowid AS run_row, NULL AS alone, runs.*
    FROM runs SEMI JOIN selected
        ON runs.conversation_id = selected.conversation_id AND runs.service IS NOT DISTINCT FROM selected.service
    UNION ALL
    SELECT unit, unit, runs.* FROM runs JOIN selected ON runs.rowid = unit WHERE selected.conversation_id IS NULL
)
SELECT -1 - last_value(run_row) OVER whole, run_row, run_id, landed_at,
    count(*) OVER earlier,
    coalesce(sum(llm_calls + 1) OVER earlier, 0),  -- one more, for calls before the first turn
    coalesce(sum(len(executed)) OVER earlier, 0),
    (incomplete_code = 'resumes_request' AND lag(paused) OVER conversation) IS true
FROM members
WINDOW conversation AS (PARTITION BY service, conversation_id, alone ORDER BY start_time, run_id),
    whole AS (conversation ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING),
    earlier AS (conversation ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
