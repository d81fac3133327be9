-- The verdicts that alerts go by, gathered by agent, environment, contract and causes. Only errors count as failures.
-- Each is in one of three parts:
--   recent  its run started in the window
--   late    before it, and the verdict is new: a late arrival, or something that happened while nobody watched;
--           or it is from the time of an alert that has ended ($follow_ups), which may not have shown its cause
--   ahead   its run is dated in the future, and the verdict is new
WITH marks AS (
    SELECT unnest(from_json($marks::VARCHAR,
        '[{"contract": "VARCHAR", "alerted": "TIMESTAMP", "history_until": "TIMESTAMP"}]'), recursive := true)
), follow_ups AS (
    SELECT unnest(from_json($follow_ups::VARCHAR, '[{"service": "VARCHAR", "agent": "VARCHAR", "contract": "VARCHAR",
        "environments": ["VARCHAR"], "since": "TIMESTAMP"}]'), max_depth := 2)
), candidates AS (
    SELECT * FROM verdicts JOIN marks USING (contract)
    WHERE verdict <> 'unknown' AND (start_time >= $earliest::TIMESTAMP OR judged_at > $first_alerted::TIMESTAMP)
), in_view AS (
    SELECT *,
        CASE WHEN start_time > $now::TIMESTAMP THEN 'ahead' WHEN start_time < $recent::TIMESTAMP THEN 'late' ELSE 'recent' END AS part
    FROM candidates AS own
    WHERE part = 'recent' OR (judged_at > alerted AND start_time >= history_until) OR (part = 'late' AND EXISTS (
        FROM follow_ups AS ended
        WHERE (ended.service, ended.agent, ended.contract) IS NOT DISTINCT FROM (own.service, own.agent, own.contract)
            AND own.start_time >= ended.since
            AND (ended.environments IS NULL OR list_position(ended.environments, own.environment) IS NOT NULL)
    ))
), causes AS (
    SELECT run_id, contract,
        list_sort(list(DISTINCT [coalesce(cause, message), rule]) FILTER (verdict = 'fail')) AS failed,
        list_sort(list(DISTINCT coalesce(cause, message)) FILTER (verdict = 'waived')) AS waived
    FROM findings SEMI JOIN (FROM in_view WHERE verdict <> 'pass') USING (run_id, contract)
    WHERE severity = 'error'
    GROUP BY run_id, contract
)
SELECT service, agent, contract, environment, part,
    verdict = 'pass' AS passed, coalesce(failed, []) AS failed, coalesce(waived, []) AS waived,
    count(*) AS runs, min(start_time) AS first, max(start_time) AS last,
    max({start_time: start_time, run_id: run_id}, 3) AS examples
FROM in_view LEFT JOIN causes USING (run_id, contract)
GROUP BY ALL
ORDER BY ALL
