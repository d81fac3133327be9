-- Splits each finding that has an `unrecorded` code by emitter, and ends its cause with that emitter's setting.
INSERT INTO check_found
SELECT contract, rule, verdict, severity, cause || '; to record that: ' || setting, NULL,
    flatten(list(split.units)), NULL, side, NULL, NULL
FROM (
    SELECT finding, emitters, attributes ->> '/telemetry.sdk.language' AS language, list(unit) AS units
    FROM (SELECT rowid AS finding, unnest(units) AS unit FROM check_found WHERE unrecorded IS NOT NULL)
    JOIN runs ON runs.rowid = run_row_of(unit)
    GROUP BY ALL
) AS split
JOIN check_found ON check_found.rowid = finding
JOIN check_remedies ON check_remedies.emitters = split.emitters AND check_remedies.unrecorded = check_found.unrecorded
    AND check_remedies.language IS NOT DISTINCT FROM split.language
GROUP BY ALL;

DELETE FROM check_found WHERE unrecorded IS NOT NULL;
