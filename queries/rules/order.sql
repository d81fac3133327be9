-- The rule `order`. Each entry relates every call of one tool (the own call) to the calls of another tool:
--   after        a successful call of the other tool came in an earlier turn
--   followed_by  a call of the other tool came later
--   never_after  no call of the other tool came earlier
-- With `same`, only other calls that agree with the own call on those arguments count; with `where`, only those
-- for which it holds; and with `latest`, only the last successful one that agrees. `if` picks the own calls.
--
-- Reads:   judged_calls() (see check/policy_views.sql), check_units and check_rules. An entry (contract, place) has two
--          rows there: `setting` is the relation on the own tool's row, and 'other' on the other tool's.
-- Selects: one row per contract, unit (a run or a conversation) and cause. check/views.sql describes the columns.
--
-- In every step, a NULL condition means "not known", because a value was masked, cut or not recorded.

-- 1. One row per entry and call of either of its tools. A tool could imitate a refusal, so one that only its text
-- shows still counts for never_after. Steps are doubled, to make room for those between the calls.
WITH named AS NOT MATERIALIZED (
    SELECT * REPLACE (2 * step AS step) FROM judged_calls('order', $variant, $reads_result)
    UNION ALL BY NAME
    SELECT * REPLACE (2 * step + 1 AS step) FROM said_refused($variant)
),
with_reads AS (
    SELECT contract, place, setting, unit, step, turn, name, failed, was_requested, run_by_code, missing,
        unnest([if(setting = 'other', {other_reads}, {reads})]) AS reads,
        args_state = 'missing' AS args_missing,
        -- For each argument in `same`: its JSON, '' when it was not given, and NULL when it is not known.
        if($has_same, list_transform(pointers, lambda key: CASE
            WHEN is_nested(args, key) THEN list_transform([nested_argument(args, key)],
                lambda found: CASE WHEN found = 'null' THEN '' WHEN NOT has_marks(found) THEN found END)[1]
            WHEN args_state = 'missing' OR (has_marks(args) AND has_marks(json_extract(args, key))) THEN NULL
            ELSE coalesce(json_extract(args, key)::VARCHAR,
                if(has_marks(args) AND lacks_keys(args, 'partial'), NULL, ''))
        END), []) AS same_values
    FROM with_names('named', $reads_args, $reads_result, $reads_run, $reads_user)
),
calls AS MATERIALIZED (
    SELECT *, CASE WHEN setting <> 'other' THEN {if} END AS picked,
        if(setting = 'other', {other_terms}, {terms}) AS terms  -- what `where` needs of this call
    FROM with_reads
),

-- 2. For speed. Step 4 compares each own call with every other call, which is quadratic. In a unit with many calls,
-- all of whose values are known, the values become a join key, so that only calls that agree are compared.
large_units AS (
    SELECT contract, place, unit, true AS is_large FROM calls
    GROUP BY ALL HAVING count(*) > 200 AND bool_and(list_count(same_values) = len(same_values))
),
keyed_calls AS NOT MATERIALIZED (
    SELECT *, CASE WHEN is_large THEN same_values END AS join_key
    FROM calls LEFT JOIN large_units USING (contract, place, unit)
),

-- 3. The other tool's calls. Those that differ only in position share a row, as only the first and last can matter.
-- With `latest`, any can.
other_calls AS (
    SELECT contract, place, unit, join_key, same_values, failed, args_missing, terms,
        CASE WHEN $latest THEN step END AS own_row,
        min(step) AS first_step, max(step) AS last_step, min(turn) AS first_turn,
        arg_min(was_requested, step) AS was_requested
    FROM keyed_calls WHERE setting = 'other' GROUP BY ALL
),

-- 4. One row per own call and row of other_calls, or a single row if there is none. A candidate that meets `where` is
-- a match: a call that satisfies after or followed_by, or breaks never_after.
pairs AS (
    SELECT own.contract, own.place, own.unit, own.step, own.picked,
        if(own.setting = 'followed_by', other.last_step, other.first_step) AS other_step,
        other.first_turn = own.turn AS same_turn,
        own.args_missing OR other.args_missing AS args_missing,
        CASE
            WHEN other.first_step IS NULL THEN false
            WHEN own.setting = 'followed_by' THEN other.last_step > own.step
            -- A call that code made belongs to no model turn, so for it the order of steps decides.
            WHEN own.setting = 'after' AND NOT own.run_by_code THEN other.first_turn < own.turn
            ELSE other.first_step < own.step
        END AS position_matches,
        list_position(list_transform(own.same_values, lambda value, i: value <> other.same_values[i]), true)
            AS differs_at,
        CASE
            WHEN differs_at IS NOT NULL THEN false
            WHEN list_count(own.same_values) + list_count(other.same_values) = 2 * len(own.same_values) THEN true
        END AS args_match,
        position_matches AND args_match AND NOT ((own.setting = 'after' OR $latest) AND other.failed) AS is_candidate,
        CASE WHEN is_candidate IS NOT false THEN {where} END AS meets_where,
        -- Only their start times order these two, and a lost model call could order them otherwise.
        same_turn AND NOT (own.was_requested AND other.was_requested) AS ordered_by_clock
    FROM (FROM keyed_calls WHERE setting <> 'other' AND picked IS NOT false) AS own
    LEFT JOIN other_calls AS other
        ON other.contract = own.contract AND other.place = own.place AND other.unit = own.unit
        AND other.join_key IS NOT DISTINCT FROM own.join_key
),

-- 5. One row per own call: whether it has a match and, for the message, the nearest miss.
own_calls AS (
    SELECT contract, place, unit, step, picked,
        -- The last other call of each kind, or 0.
        max(if(is_candidate, other_step, 0)) AS last_candidate,
        max(if(is_candidate AND meets_where, other_step, 0)) AS last_match,
        max(if((is_candidate AND meets_where) IS NOT false, other_step, 0)) AS last_possible_match,
        max(if(is_candidate IS NOT false AND meets_where IS NOT true, other_step, 0)) AS last_possible_miss,
        max(if(is_candidate IS NOT false AND meets_where IS NULL, other_step, 0)) AS last_unknown,
        bool_or((is_candidate AND meets_where) IS true AND NOT ordered_by_clock) AS has_match_despite_lost_spans,
        bool_or(args_missing) AS args_missing,
        bool_or(position_matches AND args_match) AS only_failed,
        max(differs_at) FILTER (position_matches) AS differs_at,
        bool_or(same_turn) AS only_same_turn
    FROM pairs GROUP BY ALL
),
matched AS (
    -- Where `same` is not known, any call from the last candidate on may be the latest.
    SELECT *, last_match > 0 AND (NOT $latest OR last_possible_miss < last_candidate) AS has_match,
        last_possible_match >= if($latest, greatest(last_candidate, 1), 1) AS may_have_match,
        last_unknown >= if($latest, greatest(last_candidate, 1), 1) AS where_unknown
    FROM own_calls
),

-- 6. One row per own call that does not pass, with its verdict, and the other call that explains it.
verdicts AS (
    SELECT matched.*, setting, tool, other, names, unfinished,
        CASE
            WHEN setting = 'never_after' AND picked AND has_match AND (calls_whole OR NOT $latest)
                AND (lost IS NULL OR has_match_despite_lost_spans) THEN 'fail'
            WHEN NOT calls_whole THEN NULL  -- step 8 makes the whole unit unknown
            WHEN may_have_match OR picked IS NULL OR (setting = 'followed_by' AND unfinished IS NOT NULL) THEN 'unknown'
            ELSE 'fail'
        END AS verdict,
        CASE WHEN verdict = 'unknown' THEN last_unknown WHEN setting = 'never_after' THEN last_match
            ELSE last_candidate END
            AS other_step
    FROM matched JOIN check_rules USING (contract, place) JOIN check_units USING (unit)
    WHERE rule = 'order' AND setting <> 'other' AND if(setting = 'never_after', may_have_match, NOT has_match)
),

-- 7. The same in words. A cause quotes no value, and a message those that `if` and `where` read.
with_values AS (
    SELECT verdicts.*, own.name, other_call.name AS other_name,
        values_told($paths::VARCHAR[], own.reads, ' is ') AS told,
        values_told($other_paths::VARCHAR[], other_call.reads, ' was ') AS other_told,
        CASE WHEN verdict = 'unknown' AND (picked IS NULL OR where_unknown) THEN coalesce(
            CASE WHEN picked THEN
                doubt_about(other_call.name, $other_paths::VARCHAR[], $other_names::VARCHAR[], other_call.reads,
                    other_call.missing) END,
            doubt_about(own.name, $paths::VARCHAR[], $names::VARCHAR[], own.reads, own.missing),
            {cause: wrong_kind(), unrecorded: NULL})
        END AS doubt
    FROM verdicts
    LEFT JOIN (
        SELECT contract, place, unit, step, name, reads, missing FROM calls
        WHERE setting <> 'other' AND coalesce($if::VARCHAR, $where::VARCHAR) IS NOT NULL
    ) AS own USING (contract, place, unit, step)
    LEFT JOIN (
        SELECT contract, place, unit, step AS other_step, name, reads, missing FROM calls
        WHERE setting = 'other' AND $where::VARCHAR IS NOT NULL
    ) AS other_call USING (contract, place, unit, other_step)
    WHERE verdict IS NOT NULL
),
described AS (
    SELECT contract, unit, step, verdict,
        concat(other, ' with the same ' || nullif(array_to_string(names, ' and '), ''), ' where ' || $where::VARCHAR)
            AS wanted,
        concat(tool, ' with ' || $if::VARCHAR) AS held,
        CASE
            WHEN doubt IS NOT NULL THEN format('{}: it is not known whether {}: {}',
                tool, if(picked, $where::VARCHAR, $if::VARCHAR), doubt.cause)
            WHEN verdict = 'unknown' AND may_have_match THEN
                format('the arguments that {} and {} must agree on were masked, cut or not recorded', tool, other)
            WHEN verdict = 'unknown' THEN format('{} has not been followed by {}, and {}', tool, other, unfinished)
            WHEN setting = 'never_after' THEN format('{} ran after {}, which it never may', held, wanted)
            WHEN setting = 'followed_by' THEN format('{} was not followed by {}', held, wanted)
            ELSE format('expected {} before {}, got {}', wanted, held, CASE
                WHEN last_candidate > 0 THEN if($latest, 'a latest one', 'only one') || ' where that is false'
                WHEN only_failed THEN 'only one that failed'
                WHEN differs_at IS NOT NULL THEN 'only one that differs in ' || names[differs_at]
                WHEN only_same_turn THEN 'one only in the same turn'
                ELSE 'none' END)
        END AS cause,
        clipped(other_name, 100) || '''s ' || other_told AS of_other,
        CASE WHEN verdict = 'fail' THEN concat(CASE
            WHEN of_other IS NULL THEN concat(cause, '; ' || told)
            WHEN setting = 'never_after' THEN concat(cause, '; ', told || ', and ', of_other)
            ELSE concat(clipped(name, 100), ': ', coalesce(told, 'expected ' || $where::VARCHAR), ', but ', of_other)
        END, ' (call ', step // 2, ')') END AS message,
        CASE WHEN doubt IS NOT NULL THEN doubt.unrecorded
            WHEN verdict = 'unknown' AND may_have_match AND args_missing THEN 'arguments' END
            AS unrecorded
    FROM with_values
)

-- 8. Each cause once per unit, naming its first call. A unit that may lack calls cannot pass.
SELECT contract, [unit], verdict, cause, arg_min(message, step), unrecorded,
    list({unit: unit, kind: 'call', place: step // 2}) FILTER (unit < 0) AS offences
FROM described GROUP BY contract, unit, verdict, cause, unrecorded
UNION ALL
SELECT *, NULL FROM unknown_without_calls('order')
WHERE contract IN (SELECT contract FROM check_rules WHERE variant = $variant)
