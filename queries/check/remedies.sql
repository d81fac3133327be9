-- Puts each emitter's setting in the place that remedy() has marked.
INSERT INTO check_found
SELECT contract, rule, verdict, severity, replace(cause, remedy(gap), '; to record that: ' || setting), NULL,
    flatten(list(split.units))
FROM (
    SELECT finding, emitters, list(unit) AS units
    FROM (SELECT rowid AS finding, unnest(units) AS unit FROM check_found WHERE needs_remedy(verdict, cause))
    JOIN runs ON runs.rowid = run_row_of(unit)
    GROUP BY ALL
) AS split
JOIN check_found ON check_found.rowid = finding
JOIN check_remedies ON check_remedies.emitters = split.emitters AND gap = split_part(cause, remedy(''), -1)
GROUP BY ALL;

DELETE FROM check_found WHERE needs_remedy(verdict, cause);
