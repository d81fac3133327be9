-- Each run in hand, with the span that its verdicts are attached to: its outermost agent's, else its first call's.
WITH agents AS (
    SELECT run_id, arg_min(span_id, (spans.start_time, -epoch_ns(spans.end_time))) AS span_id
    FROM runs JOIN spans USING (trace_id)
    WHERE span_id IN (SELECT unnest(string_split($agent_spans, ',')))
        AND make_timestamp(epoch_ns(spans.start_time) // 1000) BETWEEN runs.start_time AND runs.end_time
    GROUP BY run_id
), calls AS (
    SELECT run_id, arg_min(span_id, start_time) AS span_id
    FROM (SELECT run_id, span_id, start_time FROM llm_calls UNION ALL SELECT run_id, span_id, start_time FROM tool_calls)
    GROUP BY run_id
)
SELECT run_id, trace_id, coalesce(nullif(run_id[34:], ''), agents.span_id, calls.span_id, '') AS span_id,
    service, agent, intent, complete
FROM runs LEFT JOIN agents USING (run_id) LEFT JOIN calls USING (run_id)
