-- The user's query, $text, selects no row for the run. It may add the columns message, cause and verdict.
--
-- Nobody knows whether a missing span or value would add a row or take one away, so where the query reads one the
-- verdict is unknown, unless the row itself says 'fail'. checking/sql_reads.py tells what it reads.
-- $unseen says why other runs that it needs are not here; it is NULL when they are.
WITH uses AS (
    SELECT unit, name, args_state, result, error, function, true AS is_call FROM check_calls
    UNION ALL BY NAME
    SELECT unit, name, args_state, false AS is_call FROM check_requests WHERE $reads_requests
), lacking AS (
    SELECT unit, min(what) AS what FROM (
        SELECT unit, CASE
            WHEN 'arguments' IN $reads_values::VARCHAR[] AND args_state IN ('missing', 'partial')
                AND ($reads_calls OR NOT is_call) THEN 'arguments'
            WHEN 'results' IN $reads_values::VARCHAR[] AND is_call
                AND coalesce(has_marks(result::VARCHAR), error IS NOT true) THEN 'results'
            WHEN 'functions' IN $reads_values::VARCHAR[] AND is_call AND function IS NULL THEN 'functions'
        END AS what
        FROM uses WHERE len($reads_values::VARCHAR[]) > 0 AND coalesce(name IN $tools::VARCHAR[], true)
        UNION ALL
        SELECT unit, CASE
            WHEN 'input' IN $reads_values::VARCHAR[] AND coalesce(has_marks(input), true) THEN 'input'
            WHEN 'output' IN $reads_values::VARCHAR[] AND coalesce(has_marks(output), true) THEN 'output'
            WHEN 'tokens' IN $reads_values::VARCHAR[] AND llm_calls = 0 THEN 'tokens'
        END
        FROM check_members JOIN runs ON runs.rowid = run_row WHERE len($reads_values::VARCHAR[]) > 0
        UNION ALL
        SELECT unit, 'tokens' FROM check_llm_calls
        WHERE 'tokens' IN $reads_values::VARCHAR[] AND NOT error AND (input_tokens IS NULL OR output_tokens IS NULL)
    ) WHERE what IS NOT NULL GROUP BY unit
), subjects AS (
    SELECT contract, unit, unfinished, CASE
        WHEN $unseen::VARCHAR IS NOT NULL THEN {cause: 'it needs other runs, and ' || $unseen::VARCHAR, unrecorded: NULL}
        WHEN lost IS NOT NULL THEN {cause: lost, unrecorded: NULL}
        WHEN $reads_calls AND NOT calls_whole THEN {cause: calls_gap, unrecorded: 'calls'}
        WHEN $reads_requests AND NOT requests_whole THEN {cause: 'its requests were not recorded whole', unrecorded: 'requests'}
        WHEN what IS NOT NULL THEN {cause: 'it reads ' || what || ' that the spans do not hold whole', unrecorded: what}
    END AS gap
    FROM (SELECT * EXCLUDE (units), unnest(units) AS unit FROM cases_of('sql') WHERE contract = $contract)
    LEFT JOIN lacking USING (unit)
), offences AS (
    SELECT run_id::VARCHAR AS run_id, verdict::VARCHAR AS said, cause::VARCHAR AS cause, message::VARCHAR AS message
    FROM (
        FROM query($text)
        UNION ALL BY NAME
        SELECT NULL AS run_id, NULL AS verdict, NULL AS cause, NULL AS message WHERE false
    )
)
SELECT contract, [unit],
    CASE
        -- Among only some of the runs, even a row that says 'fail' may be wrong: the missing ones could take it away.
        WHEN said IN ('fail', 'unknown') THEN if($unseen::VARCHAR IS NULL, said, 'unknown')
        WHEN said IS NOT NULL THEN error('a verdict must be fail or unknown, not ' || said)
        ELSE if(coalesce(gap.cause, unfinished) IS NULL, 'fail', 'unknown')
    END,
    $name || coalesce(': ' || clipped(offences.cause, 300), ' selected the run')
        || if(said IS NULL, coalesce(', but ' || coalesce(gap.cause, unfinished), ''), ''),
    $name || ': ' || clipped(message, 1000),
    CASE WHEN said IS NULL THEN gap.unrecorded END AS unrecorded,
    offences_at([unit], 'run', [run_row]) AS offences
FROM offences JOIN check_members USING (run_id) JOIN subjects USING (unit)
UNION ALL
SELECT contract, [unit], 'unknown', gap.cause, NULL, gap.unrecorded, NULL FROM subjects WHERE gap IS NOT NULL
