-- A contract that may or may not apply is unknown, and its other rules are not tried.
SELECT contract, list(unit), 'unknown',
    'it is not known whether the contract applies: ' || coalesce(lost, CASE
        WHEN lacks_model THEN 'its model was not recorded'
        WHEN is_masked THEN 'an attribute was masked'
        WHEN labels_whole THEN 'the input was not recorded whole'
        ELSE 'the span that would name its agent, intent or attributes has not arrived, or lost attributes'
    END),
    NULL, CASE WHEN lost IS NULL AND labels_whole AND NOT lacks_model AND NOT is_masked THEN 'input' END AS unrecorded
FROM (
    SELECT contract, unit, lost, labels_whole, models IS NOT NULL AND model IS NULL AS lacks_model,
        attributes IS NOT NULL AND has_masked_labels AS is_masked
    FROM check_pairs JOIN check_units USING (unit)
    JOIN (SELECT run_id, labels_whole, model, has_marks(attributes::VARCHAR) AS has_masked_labels FROM runs) USING (run_id)
    JOIN check_contracts USING (contract)
    WHERE NOT applies
)
GROUP BY contract, lost, labels_whole, lacks_model, is_masked
