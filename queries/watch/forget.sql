-- What is older than the variable keep_since. Open alerts and waiting notifications stay.
DELETE FROM verdicts WHERE greatest(start_time, judged_at) < getvariable('keep_since');
DELETE FROM findings WHERE greatest(start_time, judged_at) < getvariable('keep_since');
DELETE FROM drift_looks WHERE looked_at < getvariable('keep_since');
DELETE FROM outbox
WHERE coalesce(delivered_at, failed_at) < getvariable('keep_since')
    AND alert_id NOT IN (SELECT id FROM alerts WHERE state = 'open');
