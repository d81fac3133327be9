-- What the unknown runs lack, and who emitted their spans: the setting that would record it depends on both.
SELECT DISTINCT gap, emitters
FROM (
    SELECT gap, unnest(units) AS unit
    FROM (SELECT split_part(cause, remedy(''), -1) AS gap, units FROM check_found WHERE needs_remedy(verdict, cause))
)
JOIN runs ON runs.rowid = run_row_of(unit)
