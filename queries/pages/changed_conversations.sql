-- A conversation is judged whole, so all its runs have changed if one has.
INSERT INTO page_changed
SELECT run_id, service, conversation_id, start_time, false
FROM runs SEMI JOIN page_changed AS changed
    ON runs.conversation_id = changed.conversation_id AND runs.service IS NOT DISTINCT FROM changed.service
WHERE start_time >= (page()).since
