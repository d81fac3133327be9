-- For each contract with a limit across runs, the runs that may count: the judged ones, and the others that `when`
-- picks, which have no unit. `doubt` says why a run may stand for more calls than it shows.
CREATE OR REPLACE TEMP TABLE check_window_runs AS
WITH members AS (
    SELECT contract, run_row, coalesce(judged.applies, picked.applies) AS applies, unit,
        coalesce(calls_before, 0) AS calls_before
    FROM (FROM check_applied_runs WHERE contract IN (SELECT unnest($contracts::INTEGER[]))) AS judged
    FULL JOIN (SELECT contract, run_row_of(unit) AS run_row, applies FROM check_window_pairs) AS picked
        USING (contract, run_row)
), sampled_traces AS (
    -- OpenTelemetry's probability samplers leave their threshold in the trace state.
    SELECT DISTINCT trace_id FROM spans
    WHERE trace_state <> '' AND regexp_matches(trace_state, '(^|,)\s*ot=([^,]*;)?th:0*[1-9a-f]')
)
SELECT members.*, run_id, landed_at, 0 AS turns_before, service, start_time AS run_start, end_time AS run_end,
    complete, 'toolcheck.untimed' IN emitters AS untimed,
    CASE
        WHEN trace_id IN (FROM sampled_traces) OR CASE WHEN contains(attributes, 'toolcheck.sample') THEN
            try_cast(attributes ->> '/toolcheck.sample' AS DOUBLE) < 1 END THEN 'sampled'
        WHEN NOT complete OR calls_recorded <> 'whole'
            OR trace_id IN (SELECT unnest(from_json($unlanded::VARCHAR, '["VARCHAR"]'))) THEN 'incomplete'
    END AS doubt
FROM members JOIN runs ON runs.rowid = run_row
WHERE doubt IS NOT NULL OR len(list_filter(executed, lambda name: names_tool(NULL, $counted::VARCHAR[], name))) > 0
