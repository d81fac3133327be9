-- A run can pass the health checks only if a side of it is whole. Any other has a result only if something was found.
INSERT INTO check_pairs
SELECT health_contract(), unit, true FROM check_runs WHERE requests_whole OR calls_whole
UNION ALL
SELECT health_contract(), unit, true FROM check_runs
WHERE NOT (requests_whole OR calls_whole)
    AND unit IN (SELECT unnest(units) FROM check_found WHERE contract = health_contract())
