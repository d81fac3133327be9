-- What the unknown runs lack, and who emitted their spans: the setting that would record it depends on both.
SELECT DISTINCT unrecorded, emitters, attributes ->> '/telemetry.sdk.language' AS language
FROM (SELECT unrecorded, unnest(units) AS unit FROM check_found WHERE unrecorded IS NOT NULL)
JOIN runs ON runs.rowid = run_row_of(unit)
