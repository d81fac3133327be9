-- Each value in an argument appeared whole in what the user said, or in an earlier result of a trusted tool.
-- rules/provenance.py has the same in Python, and the two patterns. check/policy_views.sql says how this file is run.
--
-- In check_rules an entry has a row with the setting 'own', where `names` is the argument and `other` the sources in
-- words; a row 'source' for each trusted tool, where `names` are its fields; and a row 'user' if the user is trusted.
WITH calls AS MATERIALIZED (
    SELECT contract, place, setting, pointers, names, unit, step, turn, run_by_code, name, args, result, failed
    FROM judged_calls('provenance', $variant, true)
),

-- 1. One row for each value to trace. A NULL value stands for those that are not known.
wanted AS MATERIALIZED (
    SELECT contract, place, unit, step, turn, run_by_code, name, args_missing, unnest(list_concat(
        list_distinct(list_filter(values_in(given, false), lambda each: trim(each, ' ') <> '' AND NOT has_marks(each))),
        if(has_marks(given) IS NOT false, [NULL], [])
    )) AS value
    FROM (
        SELECT contract, place, unit, step, turn, run_by_code, name, args IS NULL AS args_missing,
            unnest([if(is_nested(args, pointers[1]), nested_argument(args, pointers[1]), expr_key(args, pointers[1]))])
                AS given
        FROM calls WHERE setting = 'own'
    )
),

-- 2. One row for each distinct trusted text, in lower case, with a gap wherever a part of it is not known.
results AS (
    SELECT contract, place, unit, step, turn, name, result IS NULL AS unrecorded, unnest([CASE
        WHEN result IS NULL OR expr_hidden(result) THEN expr_cut()
        WHEN len(names) = 0 THEN result
        ELSE '[' || array_to_string(list_append(
            flatten(list_filter({under_fields}, lambda found, i: list_contains(names, ($fields::VARCHAR[])[i]))),
            if(contains(result, cut_mark()), expr_cut(), 'null')), ',') || ']'
    END]) AS trusted
    FROM calls SEMI JOIN wanted USING (contract, place, unit)
    WHERE setting = 'source' AND NOT failed
),
texts AS (
    SELECT contract, place, unit, text, unrecorded, min(step) AS step, min(turn) AS turn
    FROM (
        SELECT contract, place, unit, step, turn, CASE WHEN unrecorded THEN 'results:' || name END AS unrecorded,
            lower(with_gaps(array_to_string(values_in(trusted, true), chr(65534)), gap_mark())) AS text
        FROM results
        UNION ALL
        -- A message precedes the calls of its own turn. A later run of a conversation replays what earlier ones hold.
        SELECT contract, place, unit, NULL, turn + turns_before - 1, CASE WHEN text IS NULL THEN 'questions' END,
            lower(with_gaps(coalesce(text, gap_mark()), gap_mark()))
        FROM (SELECT DISTINCT contract, place, unit FROM wanted)
        SEMI JOIN (FROM check_rules WHERE rule = 'provenance' AND setting = 'user') USING (contract, place)
        JOIN check_members USING (unit) JOIN user_messages USING (run_id, landed_at)
        WHERE NOT replayed OR turns_before = 0
    )
    GROUP BY contract, place, unit, text, unrecorded, step IS NULL
),

-- 3. Each value against the texts before it.
traced AS (
    SELECT wanted.contract, wanted.place, wanted.unit, wanted.step, name, value, args_missing,
        bool_or(CASE
            WHEN contains(text, lowered) IS NOT true THEN false
            -- For speed: most values stand between spaces, or are one of a result's values.
            WHEN contains(concat(' ', text, ' '), concat(' ', lowered, ' ')) THEN true
            WHEN contains(concat(chr(65534), text, chr(65534)), concat(chr(65534), lowered, chr(65534))) THEN true
            ELSE list_transform([string_split('  ' || text || '  ', lowered)],
                lambda pieces: list_contains(list_transform(pieces[2:], lambda piece, i:
                    NOT regexp_matches((lowered || pieces[i])[-2:], $joined_before::VARCHAR)
                    AND NOT regexp_matches((piece || lowered)[:2], $joined_after::VARCHAR)), true))[1]
        END) AS appears,
        bool_or(has_gap) IS true AS may_appear,
        min(unrecorded) AS unrecorded
    FROM (SELECT *, unnest(spellings(lower(value))) AS lowered FROM wanted) AS wanted
    LEFT JOIN (SELECT *, contains(text, gap_mark()) AS has_gap FROM texts) AS texts
        ON texts.contract = wanted.contract AND texts.place = wanted.place AND texts.unit = wanted.unit
        -- A call that code made belongs to no model turn, so for it the order of steps decides.
        AND if(run_by_code AND texts.step IS NOT NULL, texts.step < wanted.step, texts.turn < wanted.turn)
    GROUP BY ALL
),
described AS (
    SELECT contract, unit, step, if(value IS NULL OR may_appear, 'unknown', 'fail') AS verdict,
        CASE WHEN args_missing THEN 'arguments' WHEN value IS NOT NULL THEN traced.unrecorded END AS code,
        clipped(name, 100) || ': ' || CASE
            WHEN verdict = 'fail' THEN format('{} did not come from {}', names[1], other)
            ELSE format('it is not known whether {} came from {}: {}', names[1], other, CASE
                WHEN args_missing THEN 'the arguments were not recorded'
                WHEN value IS NULL THEN 'it was masked or cut, or the arguments have no keys'
                WHEN code = 'questions' THEN 'what the user said was not recorded, or was no text'
                WHEN code IS NOT NULL THEN format('the result of {} was not recorded', clipped(code[9:], 100))
                ELSE 'a part of that was masked or cut'
            END)
        END AS cause,
        CASE WHEN verdict = 'fail' THEN format('{}: {} in {} did not come from {} (call {})',
            clipped(name, 100), clipped(to_json(value)::VARCHAR, 60), names[1], other, step) END AS message
    FROM traced JOIN check_rules USING (contract, place) JOIN check_units USING (unit)
    WHERE rule = 'provenance' AND setting = 'own' AND NOT appears AND calls_whole
)

-- 4. Each cause once per unit, naming its first call. In a unit that may lack calls, the source may be one of those.
SELECT contract, [unit], verdict, cause, min((step, message))[2], code AS unrecorded,
    list({unit: unit, kind: 'call', place: step}) FILTER (unit < 0) AS offences
FROM described GROUP BY contract, unit, verdict, cause, code
UNION ALL
SELECT *, NULL FROM unknown_without_calls('provenance')
WHERE contract IN (SELECT contract FROM check_rules WHERE variant = $variant)
