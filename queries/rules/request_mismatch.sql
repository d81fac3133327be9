-- Health: another tool, or other arguments, ran than the model asked for.
-- Python has looked into the pairs of check/ask_request_mismatch.sql.
SELECT health_contract(), units, verdict, cause, message FROM check_answered
