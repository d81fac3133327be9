-- How many runs were selected, and how many of them no contract applied to, alone or in their conversation.
WITH matched AS (SELECT unit FROM check_pairs WHERE contract <> health_contract())
SELECT (SELECT count(*) FROM check_runs) AS runs, count(*) AS unmatched
FROM check_runs ANTI JOIN (SELECT run_row AS unit FROM check_members SEMI JOIN matched USING (unit)) USING (unit)
