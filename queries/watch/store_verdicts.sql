-- A failure with a new cause is a new verdict.
DELETE FROM verdicts AS old
USING (
    FROM watch_findings ANTI JOIN (FROM findings SEMI JOIN watch_findings USING (run_id)) USING (run_id, contract, verdict, cause)
    WHERE verdict = 'fail' AND severity = 'error'
) AS new
WHERE old.run_id = new.run_id AND old.contract = new.contract;

-- Otherwise a verdict that comes out the same keeps its judged_at, so that judging a failure again never alerts again.
DELETE FROM verdicts AS old USING watch_replaced AS replaced
WHERE old.run_id = replaced.run_id AND coalesce(replaced.contract = old.contract, true) AND NOT EXISTS (
    FROM watch_verdicts AS new
    WHERE new.run_id = old.run_id AND new.contract = old.contract AND new.verdict = old.verdict
        AND new.start_time = old.start_time
        AND (new.severity, new.service, new.agent, new.intent, new.environment)
            IS NOT DISTINCT FROM (old.severity, old.service, old.agent, old.intent, old.environment)
);

INSERT INTO verdicts BY NAME
SELECT *, getvariable('judged_at') AS judged_at
FROM watch_verdicts ANTI JOIN (FROM verdicts SEMI JOIN watch_verdicts USING (run_id)) USING (run_id, contract)
ORDER BY start_time;

DELETE FROM findings AS old USING watch_replaced AS replaced
WHERE old.run_id = replaced.run_id AND coalesce(replaced.contract = old.contract, true);

INSERT INTO findings BY NAME SELECT *, getvariable('judged_at') AS judged_at FROM watch_findings ORDER BY start_time;
