-- Each of these tools was called. Asking for one is not calling it.
WITH wanted AS (
    SELECT contract, place, check_rules.tool, coalesce(list(name) FILTER (name IS NOT NULL), []) AS matching
    FROM check_rules LEFT JOIN check_tools USING (contract, rule, place)
    WHERE rule = 'required'
    GROUP BY ALL
)
SELECT contract, units, if(calls_whole AND unfinished IS NULL, 'fail', 'unknown'),
    coalesce(
        calls_gap,
        format('required tool {} has not been called, and {}', tool, unfinished),
        format('required tool {} was {}', tool, if(list_has_any(requested, matching), 'asked for, but never ran', 'never called'))
    ),
    NULL, calls_unrecorded AS unrecorded
FROM cases_of('required') JOIN wanted USING (contract)
WHERE list_has_any(executed, matching) IS NOT true
