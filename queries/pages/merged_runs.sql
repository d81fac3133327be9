-- A late span can show that what seemed two runs of a trace is one. The verdicts of the other are still stored.
INSERT INTO page_changed
SELECT DISTINCT run_id, NULL, NULL, start_time, false FROM verdicts
WHERE strlen(run_id) > 32 AND start_time >= (page()).since AND run_id[:32] IN (SELECT run_id[:32] FROM page_changed)
