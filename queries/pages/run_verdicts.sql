-- The verdicts of a few runs, each with its findings. Failures come first, then the contracts that have not judged the
-- run, as any of them might fail it, and then the rest, the worst first.
WITH wanted AS (
    SELECT unnest($run_ids::VARCHAR[]) AS run_id
), own AS MATERIALIZED (
    SELECT run_id, environment, start_time AS began FROM runs
    WHERE start_time BETWEEN $first AND $last AND run_id IN (FROM wanted)
), found AS (
    SELECT run_id, contract,
        list({
            rule: rule, rank: rank, cause: cause, message: message, reason: reason, is_error: is_error,
            service: service, agent: agent, environment: own.environment
        } ORDER BY rank DESC, rule, message) AS findings
    FROM page_findings JOIN own USING (run_id)
    WHERE start_time BETWEEN $first AND $last AND run_id IN (FROM wanted)
    GROUP BY ALL
), lacking AS (
    SELECT run_id, unnest(list_distinct(list_concat(
        if(changed, $unloaded::VARCHAR[], []),
        if(start_time < (shown()).judged_since, list_concat($unstored::VARCHAR[], if(changed, $stored::VARCHAR[], [])), [])
    ))) AS contract
    FROM (
        SELECT run_id, began AS start_time, run_id IN (SELECT run_id FROM page_changed) AS changed
        FROM own WHERE run_id NOT IN (SELECT run_id FROM page_outside)
    )
)
FROM (
    SELECT run_id, contract, rank, coalesce(findings, []) AS findings, stored,
        (run_id, contract) IN (SELECT (run_id, contract) FROM page_waiting) AS waiting
    FROM page_verdicts LEFT JOIN found USING (run_id, contract)
    WHERE start_time BETWEEN $first AND $last AND run_id IN (FROM wanted)
    UNION ALL
    SELECT run_id, contract, 0, [], false, false FROM lacking
)
ORDER BY rank = rank_of('fail', 'error') DESC, rank = 0 DESC, rank DESC, contract
