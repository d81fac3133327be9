-- after: each call has a successful call of the other tool in an earlier turn. followed_by: each has a later one.
-- never_after: none has an earlier one. With `same`, only a call that agrees on those arguments counts.
--
-- An entry is two rows of check_rules: `setting` is the relation on the tool's own row, and 'other' on the other's.
WITH calls AS MATERIALIZED (
    SELECT contract, place, setting, unit, step, turn, error IS true AS failed, request_step IS NOT NULL AS was_requested,
        turnless OR nested AS run_by_code, args_state = 'missing' AS args_missing,
        -- An argument's JSON, '' when it was not given, and NULL when it is not known.
        list_transform(pointers, lambda key: CASE
            WHEN args_state = 'missing' OR (args_state = 'partial' AND has_marks(json_extract(args, key))) THEN NULL
            ELSE coalesce(json_extract(args, key)::VARCHAR, if(lacks_keys(args, args_state), NULL, ''))
        END) AS given
    FROM calls_of('order')
), crowded AS (
    -- Comparing each call with each other would take too long here, so only equal values meet.
    SELECT contract, place, unit, true AS is_crowded FROM calls
    GROUP BY ALL HAVING count(*) > 200 AND bool_and(list_count(given) = len(given))
), bucketed AS NOT MATERIALIZED (
    SELECT *, CASE WHEN is_crowded THEN given END AS bucket FROM calls LEFT JOIN crowded USING (contract, place, unit)
), others AS (
    SELECT contract, place, unit, bucket, given, failed, args_missing,
        min(step) AS first_step, max(step) AS last_step, min(turn) AS first_turn, arg_min(was_requested, step) AS was_requested
    FROM bucketed WHERE setting = 'other' GROUP BY ALL
), pairs AS (
    SELECT own.contract, own.place, own.unit, own.step, other.first_turn = own.turn AS same_turn,
        own.args_missing OR other.args_missing AS args_missing,
        CASE
            WHEN other.first_step IS NULL THEN false
            WHEN own.setting = 'followed_by' THEN other.last_step > own.step
            -- No model chose a call that code made, so there its place alone says what came first.
            WHEN own.setting = 'after' AND NOT own.run_by_code THEN other.first_turn < own.turn
            ELSE other.first_step < own.step
        END AS in_place,
        list_position(list_transform(own.given, lambda value, i: value <> other.given[i]), true) AS differs_at,
        CASE
            WHEN differs_at IS NOT NULL THEN false
            WHEN list_count(own.given) + list_count(other.given) = 2 * len(own.given) THEN true
        END AS agrees,
        in_place AND agrees AND NOT (own.setting = 'after' AND other.failed) AS counts,
        same_turn AND NOT (own.was_requested AND other.was_requested) AS placed_by_clock
    FROM (FROM bucketed WHERE setting <> 'other') AS own
    LEFT JOIN others AS other
        ON other.contract = own.contract AND other.place = own.place AND other.unit = own.unit
        AND other.bucket IS NOT DISTINCT FROM own.bucket
), partners AS (
    SELECT contract, place, unit, step,
        bool_or(counts IS true) AS surely,
        bool_or(counts IS NOT false) AS maybe,
        bool_or(counts IS true AND NOT placed_by_clock) AS whatever_is_lost,
        bool_or(in_place AND agrees) AS only_failed,
        max(differs_at) FILTER (in_place) AS differs_at,
        bool_or(args_missing) AS any_missing,
        bool_or(same_turn) AS only_same_turn
    FROM pairs GROUP BY ALL
), judged AS (
    SELECT contract, unit, step,
        CASE
            WHEN setting = 'never_after' AND if(lost IS NULL, surely, whatever_is_lost) THEN 'fail'
            WHEN NOT calls_whole THEN NULL  -- unknown, as the last query says
            WHEN maybe OR (setting = 'followed_by' AND unfinished IS NOT NULL) THEN 'unknown'
            ELSE 'fail'
        END AS verdict,
        if(len(names) > 0, ' with the same ' || array_to_string(names, ' and '), '') AS same,
        CASE
            WHEN verdict = 'unknown' AND maybe THEN
                format('the arguments that {} and {} must agree on were masked, cut or not recorded', tool, other)
                || if(any_missing, remedy('arguments'), '')
            WHEN verdict = 'unknown' THEN format('{} has not been followed by {}, and {}', tool, other, unfinished)
            WHEN setting = 'never_after' THEN format('{} ran after {}{}, which it never may', tool, other, same)
            WHEN setting = 'followed_by' THEN format('{} was not followed by {}{}', tool, other, same)
            ELSE format('expected {}{} before {}, got {}', other, same, tool, CASE
                WHEN only_failed THEN 'only one that failed'
                WHEN differs_at IS NOT NULL THEN 'only one that differs in ' || names[differs_at]
                WHEN only_same_turn THEN 'one only in the same turn'
                ELSE 'none' END)
        END AS cause
    FROM partners JOIN check_rules USING (contract, place) JOIN check_units USING (unit)
    WHERE rule = 'order' AND setting <> 'other' AND if(setting = 'never_after', maybe, NOT surely)
)
SELECT contract, [unit], verdict, cause, CASE WHEN verdict = 'fail' THEN format('{} (call {})', cause, min(step)) END
FROM judged WHERE verdict IS NOT NULL GROUP BY contract, unit, verdict, cause
UNION ALL
SELECT contract, units, 'unknown', calls_gap, NULL FROM cases_of('order') WHERE NOT calls_whole
