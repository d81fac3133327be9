-- Every name that a contract could be meant to refer to, for `toolcheck lint`.
SELECT
    (SELECT list(name) FROM (
        SELECT name FROM tool_calls UNION SELECT name FROM tool_requests UNION SELECT name FROM tool_definitions
    )) AS tool,
    list(DISTINCT service) FILTER (service IS NOT NULL) AS service,
    list(DISTINCT agent) FILTER (agent IS NOT NULL) AS agent,
    list(DISTINCT intent) FILTER (intent IS NOT NULL) AS intent
FROM runs
