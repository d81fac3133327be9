-- As tools.sql, for the tools that only the other runs in a limit's window called.
INSERT INTO check_tools
SELECT check_rules.*, name
FROM check_rules
JOIN (
    SELECT DISTINCT unnest(executed) AS name FROM runs
    WHERE rowid IN (SELECT run_row FROM check_window_runs WHERE unit IS NULL)
    EXCEPT SELECT unnest(list_concat(requested, executed)) FROM check_cases
) ON names_tool(pattern, more_patterns, name)
WHERE rule = 'limits'
