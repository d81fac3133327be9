-- The distinct paths that Python must compare with a sequence: those of every contract that is not literal.
-- Only a sequence with arguments or a parallel step needs more than the names.
CREATE OR REPLACE TEMP TABLE check_questions AS
WITH sequences AS (
    SELECT contract, setting AS needs, pointers FROM check_rules WHERE rule = 'sequence'
), steps AS (
    SELECT unit, 'calls' AS side, step AS first_key, step, if(turnless, NULL, turn) AS turn, name, args, args_state
    FROM check_calls WHERE $detailed
    UNION ALL
    SELECT unit, 'requests', turn, step, turn, name, args, args_state FROM check_requests WHERE $detailed
), detailed AS (
    SELECT contract, unit, side, list_sort(list({
        first_key: first_key, step: step, name: name, turn: if(needs = 'turns', turn, NULL),
        args: CASE WHEN name IN wanted THEN list_transform(pointers, lambda key: json_extract(args, key)::VARCHAR) END,
        state: CASE WHEN name IN wanted THEN if(lacks_keys(args, args_state), 'cut', args_state) END
    })) AS steps
    FROM steps
    JOIN check_pairs USING (unit)
    JOIN sequences USING (contract)
    LEFT JOIN (SELECT contract, list(name) AS wanted FROM check_tools WHERE rule = 'step_args' GROUP BY ALL) USING (contract)
    WHERE needs IN ('turns', 'args')
    GROUP BY ALL
)
SELECT contract, side, extent, unfinished, names, NULL AS steps, units
FROM check_sides JOIN sequences USING (contract) WHERE needs = 'names' AND NOT same_names
UNION ALL
SELECT contract, side, extent, unfinished, [], steps, list(unit)
FROM (
    SELECT contract, side, extent, unfinished, unnest(units) AS unit
    FROM check_sides JOIN sequences USING (contract) WHERE $detailed AND needs IN ('turns', 'args')
)
LEFT JOIN detailed USING (contract, unit, side)
GROUP BY contract, side, extent, unfinished, steps
