-- Every call of a tool ran the function that it should.
WITH bound AS (
    SELECT contract, place, name, function, list(unit) AS units,
        list({unit: unit, kind: 'call', place: step}) FILTER (unit < 0) AS offences
    FROM calls_of('bindings') GROUP BY ALL
)
SELECT contract, units, if(function IS NULL, 'unknown', 'fail'),
    coalesce(
        format('expected {} to run {}, got {}', clipped(name, 100), array_to_string(names, ' or '), clipped(function, 200)),
        format('the function behind {} was not recorded', clipped(name, 100))
    ),
    NULL, CASE WHEN function IS NULL THEN 'functions' END AS unrecorded, offences
FROM bound JOIN check_rules USING (contract, place)
WHERE rule = 'bindings'
    AND NOT list_contains(list_transform(patterns, lambda wanted: function LIKE wanted ESCAPE '\'), true)
UNION ALL
SELECT *, NULL FROM unknown_without_calls('bindings')
