-- No more calls of a tool than this. The tools that one pattern stands for count together.
SELECT contract, units, 'fail',
    format('more than {} of {}', counted(amount, 'call'), tool),
    format('expected at most {} of {}, got {:,}', counted(amount, 'call'), tool, calls),
    NULL AS unrecorded
FROM (
    SELECT contract, units, tool, amount, len(list_filter(executed, lambda name: name LIKE pattern ESCAPE '\')) AS calls
    FROM cases_of('max_calls') JOIN check_rules USING (contract)
    WHERE rule = 'max_calls'
)
WHERE calls > amount
UNION ALL
FROM unknown_without_calls('max_calls')
