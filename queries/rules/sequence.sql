-- The requests, and the calls, follow the steps. A literal sequence is compared here, and any other by
-- contracts/sequences.py; both see each distinct path once.
--
-- With gaps, a step that seems missing or misplaced may be on a lost span, so only a call with no step left can fail.
WITH paths AS (
    SELECT contract, names AS actual, extent, unfinished, list({unit: unit, side: side}) AS units
    FROM check_sides
    WHERE NOT same_names AND contract IN (SELECT contract FROM check_rules WHERE rule = 'sequence' AND setting = 'literal')
    GROUP BY ALL
), compared AS (
    SELECT paths.*, names AS expected,
        list_position(list_transform(list_zip(names, actual), lambda pair: pair[1] IS DISTINCT FROM pair[2]), true) AS step,
        CASE WHEN extent = 'gaps' THEN list_filter(actual[:len(names) + 1], lambda tool, place:
            len(list_filter(actual[:place], lambda other: other = tool)) > len(list_filter(names, lambda other: other = tool))
        )[1] END AS surplus
    FROM paths JOIN check_rules USING (contract)
    WHERE rule = 'sequence'
), answers AS (
    SELECT contract, units, if(extent = 'unfinished' AND step > len(actual), 'unknown', 'fail') AS verdict,
        CASE
            WHEN extent = 'gaps' THEN 'the sequence has no step left for ' || clipped(surplus, 100)
            WHEN verdict = 'unknown' THEN 'the sequence is not finished, and ' || unfinished
            WHEN step > len(expected) THEN 'expected no more tools, got ' || clipped(actual[step], 100)
            ELSE format('expected tool {}, got {} (step {})', expected[step],
                coalesce(clipped(actual[step], 100), if(step = 1, 'no call', 'no more calls')), step)
        END AS cause,
        NULL AS message
    FROM compared
    WHERE if(extent = 'gaps', surplus IS NOT NULL, step IS NOT NULL)
    UNION ALL
    SELECT contract, units, verdict, cause, message FROM check_answered
), by_unit AS (
    -- What both sides share is said once.
    SELECT contract, unit, verdict, cause, message,
        if(verdict = 'fail' AND bool_and(side = 'requests'), ', in what the model asked for', '') AS side_note
    FROM (SELECT * EXCLUDE (units), unnest(units, recursive := true) FROM answers)
    GROUP BY contract, unit, verdict, cause, message
)
SELECT contract, unit, verdict, cause || side_note, message || side_note FROM by_unit
UNION ALL
SELECT contract, unit, 'unknown', sides_gap, NULL FROM subjects_of('sequence') WHERE sides_gap IS NOT NULL
