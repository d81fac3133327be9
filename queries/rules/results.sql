-- The result of every successful call of a tool fits its schema. Python has judged the values of check/ask_results.sql.
SELECT contract, units, verdict, cause, message FROM check_answered
UNION ALL
SELECT contract, units, 'unknown', calls_gap, NULL FROM cases_of('results') WHERE NOT calls_whole
