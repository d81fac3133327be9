-- A contract that may or may not apply is unknown, and its other rules are not tried.
SELECT contract, list(unit), 'unknown',
    'it is not known whether the contract applies: ' || coalesce(lost, CASE
        WHEN lacks_model THEN 'its model was not recorded'
        WHEN labels_whole THEN 'the input was not recorded whole'
        ELSE 'the span that would name its agent, intent or attributes has not arrived, or lost attributes'
    END),
    NULL, CASE WHEN lost IS NULL AND labels_whole AND NOT lacks_model THEN 'input' END AS unrecorded
FROM (
    SELECT contract, unit, lost, labels_whole, models IS NOT NULL AND model IS NULL AS lacks_model
    FROM check_pairs JOIN check_units USING (unit) JOIN (SELECT run_id, labels_whole, model FROM runs) USING (run_id)
    JOIN check_contracts USING (contract)
    WHERE NOT applies
)
GROUP BY contract, lost, labels_whole, lacks_model
