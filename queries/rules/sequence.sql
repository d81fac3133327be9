-- The requests, and the calls, follow the steps. A literal sequence is compared here, and any other by
-- rules/sequences.py; both see each distinct path once.
--
-- With gaps, a step that seems missing or misplaced may be on a lost span, so only a call with no step left can fail.
WITH paths AS (
    SELECT contract, units, side, extent, unfinished, sides.names AS actual, rules.names AS expected
    FROM check_sides AS sides JOIN check_rules AS rules USING (contract)
    WHERE rule = 'sequence' AND setting = 'literal' AND NOT same_names
), compared AS (
    SELECT *,
        list_position(list_transform(list_zip(expected, actual), lambda pair: pair[1] IS DISTINCT FROM pair[2]), true) AS step,
        CASE WHEN extent = 'gaps' THEN list_filter(actual[:len(expected) + 1], lambda tool, place:
            len(list_filter(actual[:place], lambda other: other = tool))
            > len(list_filter(expected, lambda other: other = tool))
        )[1] END AS surplus
    FROM paths
), answers AS MATERIALIZED (
    SELECT contract, units, side, if(extent = 'unfinished' AND step > len(actual), 'unknown', 'fail') AS verdict,
        CASE
            WHEN extent = 'gaps' THEN 'the sequence has no step left for ' || clipped(surplus, 100)
            WHEN verdict = 'unknown' THEN 'the sequence is not finished, and ' || unfinished
            WHEN step > len(expected) THEN 'expected no more tools, got ' || clipped(actual[step], 100)
            ELSE format('expected tool {}, got {} (step {})', expected[step],
                coalesce(clipped(actual[step], 100), if(step = 1, 'no call', 'no more calls')), step)
        END AS cause,
        NULL AS message, NULL AS unrecorded
    FROM compared
    WHERE if(extent = 'gaps', surplus IS NOT NULL, step IS NOT NULL)
    UNION ALL
    SELECT contract, units, side, verdict, cause, message, unrecorded FROM check_answered
), only_requested AS (
    -- What both sides share is said once.
    SELECT contract, list(unit) AS units, verdict, cause, message, unrecorded,
        if(verdict = 'fail', ', in what the model asked for', '') AS note
    FROM (SELECT contract, unnest(units) AS unit, verdict, cause, message, unrecorded FROM answers WHERE side = 'requests')
    ANTI JOIN (SELECT contract, unnest(units) AS unit, cause FROM answers WHERE side = 'calls') USING (contract, unit, cause)
    GROUP BY ALL
)
SELECT contract, units, verdict, cause, message, unrecorded, NULL AS side FROM answers WHERE answers.side = 'calls'
UNION ALL
SELECT contract, units, verdict, cause || note, message || note, unrecorded, 'requests' FROM only_requested
UNION ALL
SELECT *, NULL FROM unknown_without_either_side('sequence')
