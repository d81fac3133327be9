-- The distinct paths that Python must compare with a sequence: those of every contract that is not literal.
CREATE OR REPLACE TEMP TABLE check_questions AS
WITH sequences AS (
    SELECT contract, setting AS needs FROM check_rules WHERE rule = 'sequence'
), paths AS MATERIALIZED (
    SELECT row_number() OVER () AS path, * FROM check_sides JOIN sequences USING (contract)
    WHERE needs IN ('turns', 'args')
), variants AS (
    SELECT path, CASE WHEN with_turns THEN turns END AS turns, arguments, list(unit) AS units
    FROM (SELECT path, contract, side = 'calls' AS is_call, needs = 'turns' AS with_turns, unnest(units) AS unit FROM paths)
    LEFT JOIN check_turns USING (unit, is_call)
    LEFT JOIN check_arguments USING (contract, unit, is_call)
    GROUP BY ALL
)
SELECT contract, side, extent, unfinished, names, NULL AS turns, NULL AS arguments, units
FROM check_sides JOIN sequences USING (contract) WHERE needs = 'names' AND NOT same_names
UNION ALL
SELECT contract, side, extent, unfinished, names, turns, arguments, variants.units FROM variants JOIN paths USING (path)
