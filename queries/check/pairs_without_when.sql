-- In place of pairs.sql, which is slow to plan, when no contract has a `when`.
INSERT INTO check_pairs
SELECT contract, unit, true
FROM check_units JOIN check_contracts ON check_contracts.scope = check_units.scope::VARCHAR
WHERE contract <> health_contract()
