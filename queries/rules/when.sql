-- A contract that may or may not apply is unknown, and its other rules are not tried.
SELECT contract, list(unit), 'unknown',
    'it is not known whether the contract applies: ' || coalesce(lost, 'the input was not recorded whole' || remedy('input')),
    NULL
FROM check_pairs JOIN check_units USING (unit)
WHERE NOT applies
GROUP BY contract, lost
