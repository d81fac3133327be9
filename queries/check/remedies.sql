-- Puts each emitter's setting in the place that remedy() has marked.
INSERT INTO check_found
SELECT contract, rule, verdict, severity, replace(cause, remedy(gap), '; to record that: ' || setting), NULL, list(unit)
FROM (SELECT * EXCLUDE (units), unnest(units) AS unit FROM check_found WHERE needs_remedy(verdict, cause))
JOIN runs ON runs.rowid = run_row_of(unit)
JOIN check_remedies ON check_remedies.emitters = runs.emitters AND gap = split_part(cause, remedy(''), -1)
GROUP BY ALL;

DELETE FROM check_found WHERE needs_remedy(verdict, cause);
