-- No more calls of a tool than this. The tools that one pattern stands for count together.
SELECT contract, unit, 'fail',
    format('more than {} of {}', counted(amount, 'call'), tool),
    format('expected at most {} of {}, got {:,}', counted(amount, 'call'), tool, calls)
FROM (
    SELECT contract, unit, place, count(*) AS calls
    FROM (SELECT contract, unit, unnest(executed) AS name FROM subjects_of('max_calls'))
    JOIN check_tools USING (contract, name)
    WHERE rule = 'max_calls'
    GROUP BY ALL
)
JOIN check_rules USING (contract, place)
WHERE rule = 'max_calls' AND calls > amount
UNION ALL
SELECT contract, unit, 'unknown', calls_gap, NULL FROM subjects_of('max_calls') WHERE NOT calls_whole
