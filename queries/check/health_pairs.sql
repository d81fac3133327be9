-- A run can pass the health checks only if a side of it is whole.
INSERT INTO check_pairs
SELECT health_contract(), unit, true FROM check_runs WHERE requests_whole OR calls_whole
