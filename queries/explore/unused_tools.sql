-- Tools that an agent is offered and has never asked for. Each one costs input tokens in every model call.
-- Only the recorded replies of complete runs count as a chance to ask.
WITH offered AS (
    SELECT service, agent, name, sum(model_calls) AS model_calls
    FROM (
        SELECT service, llm_calls.agent, tool_set_id, count(*) AS model_calls
        FROM llm_calls JOIN runs USING (run_id)
        WHERE complete AND requests IS NOT NULL
        GROUP BY ALL
    )
    JOIN tool_definitions USING (tool_set_id)
    GROUP BY ALL
), used AS (
    SELECT DISTINCT service, uses.agent, name
    FROM (SELECT run_id, agent, name FROM tool_requests UNION ALL SELECT run_id, agent, name FROM tool_calls) AS uses
    JOIN runs USING (run_id)
)
SELECT service, agent, name AS tool, model_calls AS offered_in_model_calls
FROM offered ANTI JOIN used
    ON offered.name = used.name AND offered.service IS NOT DISTINCT FROM used.service
    AND offered.agent IS NOT DISTINCT FROM used.agent
ORDER BY model_calls DESC, service, agent, tool;
