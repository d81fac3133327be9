-- For each service, the time that the judged conversations cover.
SELECT service, min(start_time), max(end_time)
FROM runs SEMI JOIN check_conversation_runs ON runs.rowid = run_row
WHERE conversation_id IS NOT NULL
GROUP BY service
