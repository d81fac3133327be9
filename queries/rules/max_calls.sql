-- No more calls of a tool than this. The tools that one pattern stands for count together.
SELECT contract, units, 'fail',
    format('more than {} of {}', counted(amount, 'call'), tool),
    format('expected at most {} of {}, got {:,}', counted(amount, 'call'), tool, len(steps)),
    NULL AS unrecorded, offences_at(units, 'call', steps[amount::BIGINT + 1:]) AS offences
FROM (
    SELECT contract, units, tool, amount,
        list_filter(range(1, len(executed) + 1), lambda step: executed[step] LIKE pattern ESCAPE '\') AS steps
    FROM cases_of('max_calls') JOIN check_rules USING (contract)
    WHERE rule = 'max_calls'
)
WHERE len(steps) > amount
UNION ALL
SELECT *, NULL FROM unknown_without_calls('max_calls')
