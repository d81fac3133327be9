-- Each finding by slot and by the value of each condition that varies: model, version, prompt, definition, function.
-- Values too rare to explain anything are pooled as NULL, so a prompt that differs in every run costs one row a slot.
WITH by_id AS (
    SELECT finding, side, slot, id, sum(runs) AS runs, sum(residual) AS residual, sum(variance) AS variance,
        min(first_seen) AS first_seen
    FROM (SELECT *, unnest([setup, tool_set, bindings]) AS id FROM drift_affected)
    GROUP BY finding, side, slot, id
), offered AS (
    SELECT DISTINCT finding, tool FROM (SELECT DISTINCT finding, id FROM by_id) JOIN drift_conditions USING (id)
    WHERE attribute = 'definition'
), known AS (
    SELECT by_id.*, attribute, tool, value FROM by_id JOIN drift_conditions USING (id) WHERE attribute <> 'tools offered'
    UNION ALL
    -- Where the offered tools are known, being absent from them is a value too.
    SELECT * FROM (
        SELECT by_id.*, 'definition' AS attribute, tool, '' AS value
        FROM by_id JOIN offered USING (finding)
        WHERE id IN (SELECT id FROM drift_conditions WHERE attribute = 'tools offered')
    ) ANTI JOIN drift_conditions USING (id, attribute, tool)
), shares AS (
    SELECT finding, attribute, tool, value, side,
        sum(runs) / sum(sum(runs)) OVER (PARTITION BY finding, attribute, tool, side) AS share
    FROM known
    GROUP BY finding, attribute, tool, value, side
), varying AS (
    SELECT finding, attribute, tool FROM shares GROUP BY ALL HAVING min(value) <> max(value)
), common AS (
    SELECT DISTINCT finding, attribute, tool, value, value AS named FROM shares WHERE share >= 0.01
)
SELECT
    finding, attribute, tool, named, side, slot,
    sum(runs)::BIGINT AS runs, sum(residual) AS residual, sum(variance) AS variance, min(first_seen) AS first_seen
FROM known
SEMI JOIN varying USING (finding, attribute, tool)
LEFT JOIN common USING (finding, attribute, tool, value)
GROUP BY finding, attribute, tool, named, side, slot
ORDER BY finding, attribute, tool, named, side, slot;
