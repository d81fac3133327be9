-- A check covers each conversation that has a selected run, and its verdict stands on its last run, selected or not.
INSERT INTO page_outside
SELECT rowid, run_id
FROM (
    SELECT rowid, run_id, service, conversation_id FROM runs
    WHERE conversation_id IS NOT NULL AND start_time >= (page()).since
        AND rowid NOT IN (SELECT place FROM page_runs WHERE conversation_id IS NOT NULL)
) AS other
SEMI JOIN page_runs AS own ON other.conversation_id = own.conversation_id AND other.service IS NOT DISTINCT FROM own.service
