-- The window's runs with these questions: how many, the tools that they most use, and one run for each of the commonest.
WITH asked AS (
    SELECT question, runs, example, if($source = 'calls', calls, requests) AS path
    FROM drift_placed JOIN drift_profiles USING (profile)
    WHERE look = $look AND side = 1 AND question IN (SELECT unnest($questions::UBIGINT[]))
), tools AS (
    SELECT tool, sum(runs) AS runs FROM (SELECT unnest(list_distinct(path)) AS tool, runs FROM asked) GROUP BY tool
), examples AS (
    SELECT question, min(example) AS example, sum(runs) AS runs FROM asked GROUP BY question
    ORDER BY runs DESC, list_position($questions::UBIGINT[], question) LIMIT 3
)
SELECT
    (SELECT sum(runs)::BIGINT FROM asked),
    (SELECT coalesce(list(tool ORDER BY runs DESC, tool)[:3], []) FROM tools),
    list(example ORDER BY runs DESC, example), list(text ORDER BY runs DESC, example)
FROM examples JOIN (SELECT question, max(text) AS text FROM drift_questions GROUP BY question) USING (question);
