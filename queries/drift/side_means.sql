-- For the side-by-side table: each number's runs, sum and sum of squares, by stratum and side.
WITH strata AS (
    SELECT
        look, kind, tool, key, intent, question_group,
        [
            [sum(runs * (1 - side)), sum(total * (1 - side)), sum(squares * (1 - side))],
            [sum(runs * side), sum(total * side), sum(squares * side)]
        ] AS sides
    FROM drift_amounts
    JOIN drift_comparisons USING (service, agent, environment)
    LEFT JOIN (SELECT look, intent, unnest(questions) AS question, unnest(groups) AS question_group FROM drift_groups)
        USING (look, intent, question)
    GROUP BY look, kind, tool, key, intent, question_group
)
SELECT look, kind, tool, key, list(sides ORDER BY intent, question_group)
FROM strata
GROUP BY look, kind, tool, key
ORDER BY look, kind, tool, key;
