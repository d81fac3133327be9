-- A group is what one `when` selects. `when` cannot ask for a label to be absent, so a group that lacks a label
-- covers the cells with any value of it. Each agent also has a group over all its intents, to borrow evidence from.
CREATE OR REPLACE TEMP TABLE learn_cells AS
SELECT row_number() OVER () AS cell, service, agent, intent, count(*) AS runs, bool_and(calls_whole) AS calls_whole
FROM learn_candidates WHERE left_out IS NULL
GROUP BY service, agent, intent;

CREATE OR REPLACE TEMP VIEW learn_runs AS
SELECT cell, runs.*
FROM learn_candidates AS runs JOIN learn_cells AS cells
    ON runs.service IS NOT DISTINCT FROM cells.service AND runs.agent IS NOT DISTINCT FROM cells.agent
    AND runs.intent IS NOT DISTINCT FROM cells.intent
WHERE left_out IS NULL;

CREATE OR REPLACE TEMP VIEW learn_calls AS
SELECT cell, tool_calls.* FROM tool_calls JOIN learn_runs USING (run_id);

CREATE OR REPLACE TEMP TABLE learn_groups AS
SELECT row_number() OVER (ORDER BY service, agent, intent) AS id, service, agent, intent, sum(runs) AS own_runs
FROM (
    SELECT service, agent, intent, runs FROM learn_cells
    UNION ALL
    SELECT service, agent, NULL, 0 FROM learn_cells
)
GROUP BY service, agent, intent;

CREATE OR REPLACE TEMP TABLE learn_covers AS
SELECT DISTINCT id, cell
FROM (
    SELECT cell, if(labels & 1 > 0, service, NULL) AS service, if(labels & 2 > 0, agent, NULL) AS agent,
        if(labels & 4 > 0, intent, NULL) AS intent
    FROM learn_cells, range(8) AS subsets(labels)
) AS cells
JOIN learn_groups AS groups
    ON groups.service IS NOT DISTINCT FROM cells.service AND groups.agent IS NOT DISTINCT FROM cells.agent
    AND groups.intent IS NOT DISTINCT FROM cells.intent;

SELECT id, groups.service, groups.agent, groups.intent, own_runs, sum(runs) AS runs, bool_and(calls_whole) AS calls_whole
FROM learn_groups AS groups JOIN learn_covers USING (id) JOIN learn_cells USING (cell)
GROUP BY ALL ORDER BY id
