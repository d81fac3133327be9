-- How many runs the traces in $ids have, and how many other runs their conversations have.
WITH matching AS (
    SELECT run_id, service, conversation_id FROM runs WHERE trace_id IN (SELECT unnest(string_split($ids, ',')))
)
SELECT (SELECT count(*) FROM matching), count(*)
FROM runs
SEMI JOIN matching ON runs.conversation_id = matching.conversation_id
    AND runs.service IS NOT DISTINCT FROM matching.service
WHERE run_id NOT IN (SELECT run_id FROM matching)
