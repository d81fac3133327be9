-- For each agent and contract, the verdicts of the recent runs, and apart from them those of older runs that were
-- judged since $alerted: late arrivals, and what happened while nobody watched. Only errors count as failures.
WITH in_view AS (
    SELECT *, start_time >= $recent::TIMESTAMP AS recent, verdict = 'fail' AND severity = 'error' AS failed
    FROM verdicts
    WHERE verdict <> 'unknown' AND (start_time >= $recent::TIMESTAMP OR judged_at > $alerted::TIMESTAMP)
), causes AS (
    SELECT service, agent, contract, recent, rule, cause, count(DISTINCT run_id) AS runs
    FROM (SELECT run_id, contract, rule, cause FROM findings WHERE verdict = 'fail' AND severity = 'error')
    JOIN (FROM in_view WHERE failed) USING (run_id, contract)
    GROUP BY ALL
), totals AS (
    SELECT
        service, agent, contract, recent,
        count(*) AS judged,
        count(*) FILTER (failed) AS failures,
        min(start_time) AS since,
        max(start_time) AS latest,
        min(start_time) FILTER (failed) AS onset,
        arg_max(run_id, start_time, 3) FILTER (failed) AS examples,
        arg_max(run_id, start_time, 3) FILTER (verdict = 'pass') AS passes
    FROM in_view
    GROUP BY ALL
)
SELECT *, (
    SELECT arg_max({rule: rule, cause: cause, runs: runs}, (runs, cause), 5) FROM causes
    WHERE (causes.service, causes.agent, causes.contract, causes.recent)
        IS NOT DISTINCT FROM (totals.service, totals.agent, totals.contract, totals.recent)
) AS causes
FROM totals
ORDER BY service, agent, contract, recent DESC;
