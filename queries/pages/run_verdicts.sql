-- The verdicts of a few runs, the worst first, each with its findings.
WITH found AS (
    SELECT run_id, contract,
        list({rule: rule, rank: rank, cause: cause, message: message} ORDER BY rank DESC, rule, message) AS findings
    FROM page_findings
    WHERE start_time BETWEEN $first AND $last AND run_id IN (SELECT unnest($run_ids::VARCHAR[]))
    GROUP BY ALL
)
SELECT run_id, contract, rank, coalesce(findings, []) AS findings
FROM page_verdicts LEFT JOIN found USING (run_id, contract)
WHERE start_time BETWEEN $first AND $last AND run_id IN (SELECT unnest($run_ids::VARCHAR[]))
ORDER BY rank DESC, contract
