-- No other tool was called, or even asked for. What a partial side shows counts too.
WITH used AS (
    SELECT contract, units, executed, unnest(list_distinct(list_concat(requested, executed))) AS name
    FROM cases_of('allowed')
)
SELECT contract, units, 'fail',
    format('{} was {}, and is not an allowed tool', clipped(name, 100), if(name IN executed, 'called', 'asked for')),
    NULL, NULL AS unrecorded
FROM used ANTI JOIN (FROM check_tools WHERE rule = 'allowed') USING (contract, name)
UNION ALL
FROM unknown_without_either_side('allowed')
