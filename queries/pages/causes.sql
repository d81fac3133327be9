-- Findings grouped by cause: failures, then warnings, then unknowns, then what is waived, and the commonest first.
WITH causes AS (
    SELECT contract, rank, is_error, cause, min(reason) AS reason, min(reason) <> max(reason) AS has_more_reasons,
        min(rule) AS rule, count(DISTINCT hash(run_id)) AS runs,
        min(start_time) AS first, max(start_time) AS last, arg_max(run_id, start_time) AS example
    FROM page_findings WHERE fits(contract, $contract::VARCHAR)
    GROUP BY ALL
)
SELECT *, count(*) OVER () AS causes FROM causes ORDER BY rank DESC, runs DESC, contract, cause LIMIT $most
