-- The runs that a limit with `within` may have to count: those of the judged runs' services, from $longest earlier, that
-- called a counted tool or may stand for more calls than they show. `doubt` says why they may.
-- pairs.sql then tries `when` on each, which it reads as a run and, for that scope, as a conversation by itself.
CREATE OR REPLACE TEMP TABLE check_window_candidates AS
WITH reach AS (
    SELECT service, min(start_time) - $longest::INTERVAL AS since, max(end_time) AS until
    FROM check_applied_runs JOIN runs ON runs.rowid = run_row
    WHERE contract IN (SELECT unnest($contracts::INTEGER[]))
    GROUP BY service
), sampled_traces AS (
    -- OpenTelemetry's probability samplers leave their threshold in the trace state.
    SELECT DISTINCT trace_id FROM spans
    WHERE trace_state <> '' AND regexp_matches(trace_state, '(^|,)\s*ot=([^,]*;)?th:0*[1-9a-f]')
)
SELECT if(scope = 'run', runs.rowid, -1 - runs.rowid) AS unit, runs.rowid AS run_row,
    CASE
        WHEN trace_id IN (FROM sampled_traces) OR CASE WHEN contains(attributes, 'toolcheck.sample') THEN
            try_cast(attributes ->> '/toolcheck.sample' AS DOUBLE) < 1 END THEN 'sampled'
        WHEN NOT complete OR calls_recorded <> 'whole'
            OR trace_id IN (SELECT unnest(from_json($unlanded::VARCHAR, '["VARCHAR"]'))) THEN 'incomplete'
    END AS doubt
FROM runs
JOIN reach ON runs.service IS NOT DISTINCT FROM reach.service AND end_time >= since AND start_time <= until
CROSS JOIN (SELECT DISTINCT scope FROM check_contracts WHERE contract IN (SELECT unnest($contracts::INTEGER[])))
WHERE doubt IS NOT NULL OR len(list_filter(executed, lambda name: names_tool(NULL, $counted::VARCHAR[], name))) > 0
