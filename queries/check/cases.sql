-- Far fewer paths are taken than there are runs, so the rules that need only names judge each once.
INSERT INTO check_cases
WITH paths AS MATERIALIZED (
    SELECT requested, executed, requests_whole, calls_whole, lost, unfinished, list(unit) AS units, min(unit) AS path
    FROM check_units GROUP BY ALL
), matched AS (
    SELECT contract, path, list(unit) AS units
    FROM (SELECT path, unnest(units) AS unit FROM paths) JOIN check_pairs USING (unit)
    WHERE applies GROUP BY ALL
)
SELECT contract, requested, executed, requests_whole, calls_whole, lost, unfinished, matched.units
FROM matched JOIN paths USING (path)
