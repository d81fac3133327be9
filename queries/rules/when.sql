-- A contract that may or may not apply is unknown, and its other rules are not tried.
SELECT contract, list(unit), 'unknown',
    'it is not known whether the contract applies: ' || coalesce(lost, CASE
        WHEN labels_whole THEN 'the input was not recorded whole'
        ELSE 'the span that would name its agent, intent or attributes has not arrived, or lost attributes'
    END),
    NULL, CASE WHEN lost IS NULL AND labels_whole THEN 'input' END AS unrecorded
FROM check_pairs JOIN check_units USING (unit) JOIN (SELECT run_id, labels_whole FROM runs) USING (run_id)
WHERE NOT applies
GROUP BY contract, lost, labels_whole
