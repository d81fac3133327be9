-- The distinct paths that Python must compare with a sequence: those of every contract that is not literal.
-- Beside the names, a parallel step needs each call's turn, and a step with arguments those of the calls that it names.
CREATE OR REPLACE TEMP TABLE check_questions AS
WITH sequences AS (
    SELECT contract, setting AS needs, pointers FROM check_rules WHERE rule = 'sequence'
), steps AS NOT MATERIALIZED (
    -- `rank` sorts in order, and ends in the turn: 0 for none. Sorting plain numbers is many times faster than structs.
    SELECT unit, true AS is_call, (step::BIGINT << 32) + if(turnless, 0, turn) AS rank, step, name, args, args_state
    FROM check_calls WHERE $detailed
    UNION ALL
    SELECT unit, false, (turn::BIGINT << 32) + turn, step, name, args, args_state FROM check_requests WHERE $detailed
), turns AS (
    SELECT unit, is_call, list_transform(list_sort(list(rank)), lambda rank: (rank & 4294967295)::INTEGER) AS turns
    FROM steps
    WHERE unit IN (SELECT unit FROM check_pairs JOIN sequences USING (contract) WHERE needs = 'turns')
    GROUP BY ALL
), arguments AS (
    SELECT contract, unit, is_call, to_json(list_transform(list_sort(list((rank, step, seen))), lambda each: each[3])) AS arguments
    FROM (
        SELECT contract, unit, is_call, rank, step, to_json({
            name: name, args: list_transform(pointers, lambda key: json_extract(args, key)::VARCHAR),
            state: if(lacks_keys(args, args_state), 'cut', args_state)
        }) AS seen
        FROM steps
        JOIN (SELECT DISTINCT contract, name FROM check_tools WHERE rule = 'step_args') USING (name)
        JOIN check_pairs USING (contract, unit)
        JOIN sequences USING (contract)
    )
    GROUP BY ALL
), paths AS MATERIALIZED (
    SELECT row_number() OVER () AS path, * FROM check_sides JOIN sequences USING (contract)
    WHERE $detailed AND needs IN ('turns', 'args')
), variants AS (
    SELECT path, CASE WHEN with_turns THEN turns END AS turns, arguments::VARCHAR AS arguments, list(unit) AS units
    FROM (SELECT path, contract, side = 'calls' AS is_call, needs = 'turns' AS with_turns, unnest(units) AS unit FROM paths)
    LEFT JOIN turns USING (unit, is_call)
    LEFT JOIN arguments USING (contract, unit, is_call)
    GROUP BY ALL
)
SELECT contract, side, extent, unfinished, names, NULL AS turns, NULL AS arguments, units
FROM check_sides JOIN sequences USING (contract) WHERE needs = 'names' AND NOT same_names
UNION ALL
SELECT contract, side, extent, unfinished, names, turns, arguments, variants.units FROM variants JOIN paths USING (path)
