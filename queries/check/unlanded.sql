-- A run or a conversation is not whole while spans of one of its traces wait in the inbox.
UPDATE check_units
SET requests_whole = false, calls_whole = false, lost = coalesce(lost, 'some of its spans could not be landed')
WHERE unit IN (
    WITH lacking AS (
        SELECT rowid AS run_row FROM runs
        WHERE trace_id IN (SELECT unnest(from_json($trace_ids::VARCHAR, '["VARCHAR"]')))
    )
    SELECT run_row FROM lacking
    UNION ALL
    SELECT unit FROM check_conversation_runs SEMI JOIN lacking USING (run_row)
)
