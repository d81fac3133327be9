-- Each row of check_rules beside the names that its pattern stands for, so that the rules can join on equality.
CREATE OR REPLACE TEMP TABLE check_tools AS
SELECT check_rules.*, name
FROM check_rules
JOIN (SELECT DISTINCT unnest(list_concat(requested, executed)) AS name FROM check_cases)
    ON names_tool(pattern, more_patterns, name)
