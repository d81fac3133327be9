-- The result of every successful call of a tool fits its schema. Python has judged the values of check/ask_results.sql.
SELECT contract, unnest(units), verdict, cause, message FROM check_answered
UNION ALL
SELECT contract, unit, 'unknown', calls_gap, NULL FROM subjects_of('results') WHERE NOT calls_whole
