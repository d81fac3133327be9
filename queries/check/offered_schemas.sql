-- The schemas that the questions of ask_invalid_args.sql refer to, each once.
SELECT DISTINCT fingerprint, parameters FROM tool_definitions SEMI JOIN check_questions USING (fingerprint)
