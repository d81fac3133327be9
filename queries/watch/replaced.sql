-- The stored verdicts that the last check, of the contracts in $names, replaces. A NULL contract means all of a run's.
WITH judged AS (SELECT run_id FROM check_units WHERE scope = 'run')
SELECT run_id, unnest($names::VARCHAR[]) AS contract FROM judged
UNION ALL
-- A conversation's verdict is stored under its last run, which may have changed.
SELECT run_id, unnest($of_conversations::VARCHAR[]) FROM check_conversation_runs
UNION ALL
-- A late span can show that what seemed two runs of a trace is one.
SELECT DISTINCT run_id, NULL
FROM (SELECT run_id FROM verdicts WHERE len(run_id) > 32 AND run_id[:32] IN (SELECT run_id FROM judged))
ANTI JOIN runs USING (run_id)
