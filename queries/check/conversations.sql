-- A unit for each conversation. One whose last span is later than $quiet_since may go on.
INSERT INTO check_units
WITH gathered AS (
    SELECT unit,
        arg_max(runs.run_id, runs_before) AS run_id,
        max(runs.landed_at) AS landed_at,
        -- Lists gathered together share one order, and this is far quicker than sorting them.
        list_grade_up(list(runs_before)) AS in_order, list(requested) AS each_requested, list(executed) AS each_executed,
        bool_or(requested IS NOT NULL) AS has_requests,
        bool_or(executed IS NOT NULL) AS has_calls,
        -- A paused request is left out, so where it was resumed the requests fall short of the calls.
        bool_and(requests_recorded = 'whole' AND NOT resumes) AS requests_recorded,
        bool_and(calls_recorded = 'whole') AS calls_recorded,
        CASE
            WHEN NOT bool_and(complete OR resumes)
                THEN 'a run of the conversation is incomplete: '
                    || coalesce(min(incomplete_reason) FILTER (NOT resumes), 'spans are missing')
            WHEN bool_or(earlier_turns > runs_before)
                THEN 'the conversation is incomplete: its history shows a run that is not in the store'
        END AS lost,
        CASE
            WHEN arg_max(paused, runs_before) THEN 'the conversation is paused for approval'
            WHEN count(conversation_id) > 0 AND max(end_time) > $quiet_since::TIMESTAMP
                THEN 'the conversation has not ended'
        END AS unfinished,
        CASE WHEN count(seconds) = count(*) THEN sum(seconds) END AS seconds
    FROM check_conversation_runs
    JOIN (SELECT rowid AS run_row, *, seconds_taken(start_time, end_time, emitters) AS seconds FROM runs) AS runs USING (run_row)
    GROUP BY unit
)
SELECT unit, 'conversation', run_id, landed_at,
    CASE WHEN has_requests THEN flatten(list_select(each_requested, in_order)) END,
    CASE WHEN has_calls THEN flatten(list_select(each_executed, in_order)) END,
    requests_recorded AND lost IS NULL,
    calls_recorded AND lost IS NULL,
    lost, unfinished, seconds
FROM gathered
