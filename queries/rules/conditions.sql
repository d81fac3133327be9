-- Every call of a tool for which `if` holds meets `must`. check/policy_views.sql says how such a file is run.
-- In check_rules, `setting` is the condition in words, and `other` the entry's own message.
WITH calls AS NOT MATERIALIZED (
    FROM judged_calls('conditions', $variant, $reads_result)
), with_reads AS (
    SELECT contract, place, unit, step, name, missing, unnest([{reads}]) AS reads
    FROM with_names('calls', $reads_args, $reads_result, $reads_run, $reads_user)
), judged AS (
    SELECT *, unnest([CASE WHEN NOT {if} THEN true ELSE NOT {if} OR {must} END]) AS kept FROM with_reads
), offending AS (
    SELECT *, values_told($paths::VARCHAR[], reads, ' is ') AS all_told,
        CASE WHEN kept IS NULL THEN doubt_about(name, $paths::VARCHAR[], $names::VARCHAR[], reads, missing) END AS doubt
    FROM judged WHERE kept IS NOT true
), described AS (
    SELECT contract, unit, step, doubt, if(kept IS NULL, 'unknown', 'fail') AS verdict,
        clipped(name, 100) || ': ' || CASE
            WHEN kept IS NULL THEN format('it is not known whether {}: {}', setting,
                coalesce(doubt.cause, wrong_kind()))
            ELSE coalesce(other, 'expected ' || setting)
        END AS cause,
        CASE WHEN NOT kept OR doubt IS NULL THEN all_told END AS told,
        CASE WHEN told IS NOT NULL OR NOT kept THEN
            concat(cause, CASE WHEN other IS NULL AND NOT kept THEN ', but ' WHEN ends_with(cause, '.') THEN ' '
                ELSE '; ' END || told,
                ' (call ', step, ')')
        END AS message
    FROM offending JOIN check_rules USING (contract, place)
    WHERE rule = 'conditions'
)
-- Each cause once per unit, naming its first call. A unit that may lack calls cannot pass.
SELECT contract, [unit], verdict, cause, arg_min(message, step), doubt.unrecorded AS unrecorded,
    list({unit: unit, kind: 'call', place: step}) FILTER (unit < 0) AS offences
FROM described GROUP BY contract, unit, verdict, cause, doubt.unrecorded
UNION ALL
SELECT *, NULL FROM unknown_without_calls('conditions')
WHERE contract IN (SELECT contract FROM check_rules WHERE variant = $variant)
