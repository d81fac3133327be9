-- The calls of a tool, counted or summed, stay within `max`. The call that passes it fails, and not those before it.
-- check/policy_views.sql says how this file is run. In check_rules, `setting` is the limit in words.
--
-- Calls are counted in a pool: their unit or, with `within` (here in microseconds), their service. What is not known
-- gives each count a least and a most value, and a call is unknown when the limit lies between them.

-- 1. The calls and, across runs, a gap at each end of a run that may stand for more calls than it shows.
WITH calls AS NOT MATERIALIZED (
    FROM judged_calls('limits', $variant, $reads_result) WHERE $within::BIGINT IS NULL
    UNION ALL BY NAME
    SELECT counted.*, service, untimed, doubt = 'sampled' AS sampled, run_id, coalesce(start_time, run_start) AS time
    FROM variant_calls('check_window_runs', 'limits', $variant) AS counted
    JOIN check_window_runs USING (contract, run_row)
    WHERE $within::BIGINT IS NOT NULL AND (NOT untimed OR counted.unit IS NOT NULL)
    UNION ALL BY NAME
    SELECT contract, place, run_row, service, run_id, 0 AS step, doubt AS gap, unnest([run_start, run_end]) AS time
    FROM check_window_runs JOIN check_rules USING (contract)
    WHERE $within::BIGINT IS NOT NULL AND variant = $variant AND doubt IS NOT NULL AND NOT untimed
),
with_reads AS (
    SELECT contract, place, unit, step, name, missing, applies, gap, sampled, untimed, time,
        CASE WHEN time IS NULL OR untimed THEN unit::VARCHAR ELSE concat('service ', service) END AS pool,
        -- Sorts by time, then run, then step; so one window frame can end at this very call.
        CASE WHEN time IS NULL OR untimed THEN step
            ELSE epoch_us(time)::HUGEINT * (1::HUGEINT << 64) + (hash(run_id) >> 26 << 24) + step END AS position,
        labels_whole AND list_contains(list_transform($per_attributes::VARCHAR[],
            lambda key: json_exists(attributes, key)), false)
            AS lacks_attribute,
        unnest([{reads}]) AS reads
    FROM with_names('calls', $reads_args, $reads_result, $reads_run, $reads_user)
),
evaluated AS (
    SELECT *, unnest([{if}]) AS picked, unnest([{sum}]) AS summed, unnest([{per}]) AS grouped FROM with_reads
),

-- 2. What each adds. `per` is NULL when it is hidden, and so may be anyone's, and 'null' when there is none.
terms AS MATERIALIZED (
    SELECT * EXCLUDE (summed, grouped),
        CASE
            WHEN gap = 'sampled' OR has_marks(grouped) THEN NULL
            WHEN expr_spells_number(grouped) THEN replace(grouped, '"', '')  -- the tool is likely given 7 for "7"
            ELSE coalesce(grouped, CASE WHEN lacks_attribute THEN 'null' END)
        END AS per,
        CASE
            WHEN gap IS NOT NULL THEN 0
            WHEN summed = '1' THEN 1
            WHEN expr_number(summed) >= 0 THEN least(expr_number(summed), 1e18)::VARCHAR::DECIMAL(38, 12)
        END AS term
    FROM evaluated WHERE picked IS NOT false OR gap = 'sampled'
),
-- For speed: most units stay within the limit even with all their calls together. `amount` is a DOUBLE, so a sum that
-- is close to it is left to step 3.
suspects AS (
    FROM terms WHERE (contract, place, pool) IN (
        SELECT (contract, place, pool) FROM terms JOIN check_rules USING (contract, place) WHERE variant = $variant
        GROUP BY contract, place, pool, amount
        HAVING $within::BIGINT IS NOT NULL OR sum(term) >= amount * 0.999999 AND (sum(term) > amount OR $sums)
            OR bool_or(term IS NULL OR per IS NULL OR per = 'null')
    )
),

-- 3. The count as each call leaves it.
counts AS (
    SELECT *,
        coalesce(sum(term) FILTER (picked AND applies) OVER same_per, 0) AS at_least,
        coalesce(sum(term) OVER same_per, 0) + coalesce(sum(term) FILTER (per IS NULL) OVER same_pool, 0) AS at_most,
        count(*) FILTER (term IS NULL) OVER same_per + count(*) FILTER (term IS NULL AND per IS NULL) OVER same_pool > 0
            AS lacks_term,
        count(gap) OVER same_per + count(gap) FILTER (per IS NULL) OVER same_pool > 0 AS has_gap,
        count(*) FILTER (gap = 'sampled') OVER same_pool > 0 AS has_sampled
    FROM suspects
    LEFT JOIN (SELECT DISTINCT contract, place, pool, true AS has_hidden_per FROM suspects WHERE per IS NULL)
        USING (contract, place, pool)
    WINDOW same_per AS (PARTITION BY contract, place, pool, per ORDER BY position RANGE $reach::HUGEINT PRECEDING),
        -- This one counts only the calls with a hidden `per`. A pool that has none is split, which is far quicker.
        same_pool AS (PARTITION BY contract, place, pool, if(has_hidden_per, NULL, per)
            ORDER BY position RANGE $reach::HUGEINT PRECEDING)
),
judged AS (
    SELECT contract, unit, step, name, reads, missing, setting, at_least,
        amount::VARCHAR::DECIMAL(38, 12) AS most_allowed,
        per IS NULL OR per = 'null' OR term IS NULL OR (picked IS NULL AND at_most > most_allowed) AS own_doubt,
        NOT own_doubt AND NOT lacks_term AND at_least > most_allowed AS broken,
        CASE
            WHEN broken THEN NULL
            WHEN own_doubt THEN 'a value is null, negative, or not of the kind that is needed'
            WHEN lacks_term THEN 'what an earlier call adds is not known, or negative'
            WHEN at_most > most_allowed THEN 'it is not known whether an earlier call counts'
            WHEN $within::BIGINT IS NULL THEN NULL
            WHEN $sees = 'run'
                THEN 'a span processor does not see the other runs; use `toolcheck check` or `toolcheck watch`'
            WHEN $sees = 'conversation' THEN 'on Spark the other runs are in other partitions; check one store'
            WHEN untimed THEN CASE WHEN NOT $ended THEN 'its times were not recorded' END
            WHEN sampled OR has_sampled THEN 'the runs in that time were sampled'
            WHEN epoch_us(time) - $within::BIGINT < epoch_us($pruned_until::TIMESTAMP)
                THEN 'runs in that time were pruned'
            WHEN list_bool_or(list_transform($erased::TIMESTAMP[][], lambda period:
                period[1] <= time AND epoch_us(time) - $within::BIGINT < epoch_us(period[2])))
                THEN 'runs in that time were erased'
            WHEN has_gap THEN 'a run in that time is incomplete, or not all of its calls were recorded'
        END AS reason
    FROM counts JOIN check_rules USING (contract, place)
    WHERE variant = $variant AND unit IS NOT NULL
),
offending AS (
    SELECT *, CASE WHEN own_doubt THEN doubt_about(name, $paths::VARCHAR[], $names::VARCHAR[], reads, missing) END
        AS doubt
    FROM judged WHERE broken OR reason IS NOT NULL
),
described AS (
    SELECT contract, unit, step, doubt, if(broken, 'fail', 'unknown') AS verdict,
        if(broken, 'more than ' || setting,
            format('it is not known whether the limit of {} was kept: {}', setting, coalesce(doubt.cause, reason)))
                AS cause,
        CASE WHEN broken THEN concat('expected at most ', setting, ', got ', rtrim(rtrim(at_least::VARCHAR, '0'), '.'),
            '; ' || values_told($paths::VARCHAR[], reads, ' is '), ' (call ', step, ')') END AS message
    FROM offending
)

-- 4. Each cause once per unit, naming its first call. A unit that may lack calls cannot pass.
SELECT contract, [unit], verdict, cause, arg_min(message, step), doubt.unrecorded AS unrecorded,
    list({unit: unit, kind: 'call', place: step}) FILTER (unit < 0) AS offences
FROM described GROUP BY contract, unit, verdict, cause, doubt.unrecorded
UNION ALL
SELECT *, NULL FROM unknown_without_calls('limits')
WHERE contract IN (SELECT contract FROM check_rules WHERE variant = $variant)
