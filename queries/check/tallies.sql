-- Each contract's verdicts, counted.
SELECT name, contracts.severity,
    count(*) FILTER (verdict = 'pass') AS passed,
    count(*) FILTER (verdict = 'fail') AS failed,
    count(*) FILTER (verdict = 'unknown') AS unknown,
    count(*) FILTER (verdicts.severity = 'error') AS errors
FROM check_contracts AS contracts LEFT JOIN check_verdicts AS verdicts USING (contract)
GROUP BY contract, name, contracts.severity
ORDER BY contract = health_contract(), contract
