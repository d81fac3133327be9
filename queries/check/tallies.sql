-- Each contract's verdicts, counted. Every pair with no finding has passed.
WITH totals AS (
    SELECT contract, count(*) AS total FROM check_pairs GROUP BY contract
), found AS (
    SELECT contract,
        count(*) FILTER (rank > 2) AS failed, count(*) FILTER (rank = 2) AS unknown, count(*) FILTER (rank = 4) AS errors,
        count(*) FILTER (rank = 1) AS waived
    FROM (SELECT contract, max(rank) AS rank FROM check_ranks GROUP BY contract, unit)
    GROUP BY contract
)
SELECT name, severity, coalesce(total, 0) - coalesce(failed + unknown + waived, 0) AS passed,
    coalesce(failed, 0) AS failed, coalesce(unknown, 0) AS unknown, coalesce(errors, 0) AS errors, stopped,
    coalesce(waived, 0) AS waived
FROM check_contracts
LEFT JOIN totals USING (contract) LEFT JOIN found USING (contract) LEFT JOIN check_stopped USING (contract)
ORDER BY contract = health_contract(), contract
