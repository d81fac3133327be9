-- The result of every successful call of a tool fits its schema. Python has judged the values of check/ask_results.sql.
SELECT contract, units, verdict, cause, message, unrecorded, offences FROM check_answered
UNION ALL
SELECT *, NULL FROM unknown_without_calls('results')
