-- None of these tools was called, or even asked for. What a partial side shows counts too.
WITH barred AS (
    SELECT contract, list(DISTINCT name) AS matching FROM check_tools WHERE rule = 'forbidden' GROUP BY contract
), offences AS (
    SELECT contract, units, requested, executed, unnest(list_intersect(list_concat(requested, executed), matching)) AS name
    FROM cases_of('forbidden') JOIN barred USING (contract)
)
SELECT contract, units, 'fail',
    format('forbidden tool {} was {}', clipped(name, 100), if(name IN executed, 'called', 'asked for')),
    NULL, NULL AS unrecorded, uses_of(name, units, requested, executed) AS offences
FROM offences
UNION ALL
SELECT *, NULL FROM unknown_without_either_side('forbidden')
