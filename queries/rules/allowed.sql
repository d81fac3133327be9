-- No other tool was called, or even asked for. What a partial side shows counts too.
WITH used AS (
    SELECT contract, unit, executed, unnest(list_distinct(list_concat(requested, executed))) AS name
    FROM subjects_of('allowed')
)
SELECT contract, unit, 'fail',
    format('{} was {}, and is not an allowed tool', clipped(name, 100), if(name IN executed, 'called', 'asked for')), NULL
FROM used ANTI JOIN (FROM check_tools WHERE rule = 'allowed') USING (contract, name)
UNION ALL
SELECT contract, unit, 'unknown', sides_gap, NULL FROM subjects_of('allowed') WHERE sides_gap IS NOT NULL
