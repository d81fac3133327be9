-- The arguments of every call of a tool fit its schema. Python has judged the values of check/ask_args.sql.
SELECT contract, units, verdict, cause, message FROM check_answered
UNION ALL
SELECT contract, units, 'unknown', calls_gap, NULL FROM cases_of('args') WHERE NOT calls_whole
