-- No other tool was called, or even asked for. What a partial side shows counts too.
WITH used AS (
    SELECT contract, units, requested, executed, unnest(list_distinct(list_concat(requested, executed))) AS name
    FROM cases_of('allowed')
)
SELECT contract, units, 'fail',
    format('{} was {}, and is not an allowed tool', clipped(name, 100), if(name IN executed, 'called', 'asked for')),
    NULL, NULL AS unrecorded, uses_of(name, units, requested, executed) AS offences
FROM used ANTI JOIN (FROM check_tools WHERE rule = 'allowed') USING (contract, name)
UNION ALL
SELECT *, NULL FROM unknown_without_either_side('allowed')
