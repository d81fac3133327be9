-- The runs to judge, in batches: those that have changed and settled, and that the config's filter keeps.
-- A run that it leaves out can still change the verdict of a conversation, and then that conversation's runs are due.
WITH settled_runs AS (
    SELECT run_id, service, conversation_id, start_time, landed_at, {selected} AS is_selected
    FROM ({changed})
    WHERE least(end_time, landed_at) < $settled::TIMESTAMP
), due AS (
    SELECT run_id, start_time, landed_at FROM settled_runs WHERE is_selected
    UNION
    SELECT run_id, start_time, landed_at
    FROM (FROM runs WHERE $of_conversations AND {selected}) AS kept
    SEMI JOIN (FROM settled_runs WHERE NOT is_selected) AS other
        ON kept.conversation_id = other.conversation_id AND kept.service IS NOT DISTINCT FROM other.service
)
SELECT list(run_id), min(landed_at)
FROM (SELECT *, (row_number() OVER (ORDER BY landed_at, start_time) - 1) // $batch AS batch FROM due)
GROUP BY batch
ORDER BY batch
