-- None of these tools was called, or even asked for. What a partial side shows counts too.
WITH barred AS (
    SELECT contract, list(DISTINCT name) AS matching FROM check_tools WHERE rule = 'forbidden' GROUP BY contract
), offences AS (
    SELECT contract, unit, executed, unnest(list_intersect(list_concat(requested, executed), matching)) AS name
    FROM subjects_of('forbidden') JOIN barred USING (contract)
)
SELECT contract, unit, 'fail',
    format('forbidden tool {} was {}', clipped(name, 100), if(name IN executed, 'called', 'asked for')), NULL
FROM offences
UNION ALL
SELECT contract, unit, 'unknown', sides_gap, NULL FROM subjects_of('forbidden') WHERE sides_gap IS NOT NULL
