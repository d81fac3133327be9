-- Whether one cause still fails each contract, and the first few reasons for which it is waived.
SELECT contract, bool_or(verdict = 'fail') AS fails, list_sort(list_distinct(list(reason)))[:5] AS reasons
FROM page_findings
WHERE cause = $cause AND fits(contract, $contract::VARCHAR) AND verdict <> 'unknown'
GROUP BY contract ORDER BY contract
