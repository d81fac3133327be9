-- The arguments of every call of a tool fit its schema. Python has judged the values of check/ask_args.sql.
SELECT contract, units, verdict, cause, message, unrecorded, offences FROM check_answered
UNION ALL
SELECT *, NULL FROM unknown_without_calls('args')
