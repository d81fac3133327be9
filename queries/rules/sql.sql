-- The user's query, $text, selects no row for the run. It may add the columns message, cause and verdict.
--
-- Nobody knows whether a missing span would add a row or take one away, so where the query reads a side that is not
-- whole the verdict is unknown, unless the row itself says 'fail'.
WITH subjects AS (
    SELECT contract, units, CASE
        WHEN lost IS NOT NULL THEN lost
        WHEN $reads_calls AND NOT calls_whole THEN calls_gap
        WHEN $reads_requests AND NOT requests_whole THEN 'its requests were not recorded whole'
    END AS gap, unfinished, CASE
        WHEN lost IS NOT NULL THEN NULL
        WHEN $reads_calls AND NOT calls_whole THEN 'calls'
        WHEN $reads_requests AND NOT requests_whole THEN 'requests'
    END AS unrecorded
    FROM cases_of('sql') WHERE contract = $contract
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
        WHEN said IN ('fail', 'unknown') THEN said
        WHEN said IS NOT NULL THEN error('a verdict must be fail or unknown, not ' || said)
        ELSE if(coalesce(gap, unfinished) IS NULL, 'fail', 'unknown')
    END,
    $name || coalesce(': ' || clipped(cause, 300), ' selected the run')
        || if(said IS NULL, coalesce(', but ' || coalesce(gap, unfinished), ''), ''),
    $name || ': ' || clipped(message, 1000),
    CASE WHEN said IS NULL THEN unrecorded END AS unrecorded
FROM offences JOIN check_members USING (run_id)
JOIN (SELECT * EXCLUDE (units), unnest(units) AS unit FROM subjects) USING (unit)
UNION ALL
SELECT contract, units, 'unknown', gap, NULL, unrecorded FROM subjects WHERE gap IS NOT NULL
