-- The contracts that applied to no run in the last check.
SELECT name FROM check_contracts ANTI JOIN check_pairs USING (contract) ORDER BY contract
