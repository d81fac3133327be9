-- The rule `order`. Each entry relates every call of one tool (the own call) to the calls of another tool:
--   after        a successful call of the other tool came in an earlier turn
--   followed_by  a call of the other tool came later
--   never_after  no call of the other tool came earlier
-- With `same`, only other calls that agree with the own call on those arguments count.
--
-- Reads:   calls_of('order'), check_units and check_rules. An entry (contract, place) has two rows there: `setting` is
--          the relation on the own tool's row, and 'other' on the other tool's.
-- Selects: one row per contract, unit (a run or a conversation) and cause. check/views.sql describes the columns.
--
-- In every step, a NULL condition means "not known", because an argument was masked, cut or not recorded.

-- 1. One row per entry and call of either of its tools.
WITH calls AS MATERIALIZED (
    SELECT contract, place, setting, unit, step, turn,
        error IS true AS failed,
        request_step IS NOT NULL AS was_requested,
        turnless OR nested AS run_by_code,
        args_state = 'missing' AS args_missing,
        -- For each argument in `same`: its JSON, '' when it was not given, and NULL when it is not known.
        list_transform(pointers, lambda key: CASE
            WHEN args_state = 'missing' OR (args_state = 'partial' AND has_marks(json_extract(args, key))) THEN NULL
            ELSE coalesce(json_extract(args, key)::VARCHAR, if(lacks_keys(args, args_state), NULL, ''))
        END) AS same_values
    FROM calls_of('order')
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
other_calls AS (
    SELECT contract, place, unit, join_key, same_values, failed, args_missing,
        min(step) AS first_step, max(step) AS last_step, min(turn) AS first_turn,
        arg_min(was_requested, step) AS was_requested
    FROM keyed_calls WHERE setting = 'other' GROUP BY ALL
),

-- 4. One row per own call and row of other_calls, or a single row if there is none. `is_match` says whether the other
-- call is one that the relation is about: one that satisfies after or followed_by, or breaks never_after.
pairs AS (
    SELECT own.contract, own.place, own.unit, own.step,
        other.first_turn = own.turn AS same_turn,
        own.args_missing OR other.args_missing AS args_missing,
        CASE
            WHEN other.first_step IS NULL THEN false
            WHEN own.setting = 'followed_by' THEN other.last_step > own.step
            -- A call that code made belongs to no model turn, so for it the order of steps decides.
            WHEN own.setting = 'after' AND NOT own.run_by_code THEN other.first_turn < own.turn
            ELSE other.first_step < own.step
        END AS position_matches,
        list_position(list_transform(own.same_values, lambda value, i: value <> other.same_values[i]), true) AS differs_at,
        CASE
            WHEN differs_at IS NOT NULL THEN false
            WHEN list_count(own.same_values) + list_count(other.same_values) = 2 * len(own.same_values) THEN true
        END AS args_match,
        position_matches AND args_match AND NOT (own.setting = 'after' AND other.failed) AS is_match,
        -- Only their start times order these two, and a lost model call could order them otherwise.
        same_turn AND NOT (own.was_requested AND other.was_requested) AS ordered_by_clock
    FROM (FROM keyed_calls WHERE setting <> 'other') AS own
    LEFT JOIN other_calls AS other
        ON other.contract = own.contract AND other.place = own.place AND other.unit = own.unit
        AND other.join_key IS NOT DISTINCT FROM own.join_key
),

-- 5. One row per own call: whether it has a match and, for the message, the nearest miss.
own_calls AS (
    SELECT contract, place, unit, step,
        bool_or(is_match IS true) AS has_match,
        bool_or(is_match IS NOT false) AS may_have_match,
        bool_or(is_match IS true AND NOT ordered_by_clock) AS has_match_despite_lost_spans,
        bool_or(args_missing) AS args_missing,
        bool_or(position_matches AND args_match) AS only_failed,
        max(differs_at) FILTER (position_matches) AS differs_at,
        bool_or(same_turn) AS only_same_turn
    FROM pairs GROUP BY ALL
),

-- 6. One row per own call that does not pass, with its verdict and cause.
verdicts AS (
    SELECT contract, unit, step,
        CASE
            WHEN setting = 'never_after' AND if(lost IS NULL, has_match, has_match_despite_lost_spans) THEN 'fail'
            WHEN NOT calls_whole THEN NULL  -- step 7 makes the whole unit unknown
            WHEN may_have_match OR (setting = 'followed_by' AND unfinished IS NOT NULL) THEN 'unknown'
            ELSE 'fail'
        END AS verdict,
        if(len(names) > 0, ' with the same ' || array_to_string(names, ' and '), '') AS same,
        CASE
            WHEN verdict = 'unknown' AND may_have_match THEN
                format('the arguments that {} and {} must agree on were masked, cut or not recorded', tool, other)
            WHEN verdict = 'unknown' THEN format('{} has not been followed by {}, and {}', tool, other, unfinished)
            WHEN setting = 'never_after' THEN format('{} ran after {}{}, which it never may', tool, other, same)
            WHEN setting = 'followed_by' THEN format('{} was not followed by {}{}', tool, other, same)
            ELSE format('expected {}{} before {}, got {}', other, same, tool, CASE
                WHEN only_failed THEN 'only one that failed'
                WHEN differs_at IS NOT NULL THEN 'only one that differs in ' || names[differs_at]
                WHEN only_same_turn THEN 'one only in the same turn'
                ELSE 'none' END)
        END AS cause,
        CASE WHEN verdict = 'unknown' AND may_have_match AND args_missing THEN 'arguments' END AS unrecorded
    FROM own_calls JOIN check_rules USING (contract, place) JOIN check_units USING (unit)
    WHERE rule = 'order' AND setting <> 'other' AND if(setting = 'never_after', may_have_match, NOT has_match)
)

-- 7. Each cause once per unit, naming its first call. A unit that may lack calls cannot pass.
SELECT contract, [unit], verdict, cause,
    CASE WHEN verdict = 'fail' THEN format('{} (call {})', cause, min(step)) END, unrecorded
FROM verdicts WHERE verdict IS NOT NULL GROUP BY contract, unit, verdict, cause, unrecorded
UNION ALL
FROM unknown_without_calls('order')
