-- Turns the failures that check_waivers cover into findings with the verdict `waived`. An unknown is never waived.

-- 1. The runs that each waiver names, in the whole store. A short id that fits several is ambiguous, and waives none.
CREATE OR REPLACE TEMP TABLE check_waiver_runs AS
SELECT waiver, runs.rowid AS run_row, count(*) OVER (PARTITION BY waiver) > 1 AS ambiguous
FROM check_waivers JOIN runs ON left(run_id, 8) = left(run, 8)
WHERE NOT expired AND {names_run};

-- 2. Each run that holds a failure, beside each waiver that covers it there, or NULL.
CREATE OR REPLACE TEMP TABLE check_waiver_matches AS
WITH failures AS (
    SELECT check_found.rowid AS finding, name, cause FROM check_found JOIN check_contracts USING (contract)
    WHERE verdict = 'fail'
), held AS MATERIALIZED (
    FROM check_offending_runs JOIN failures USING (finding)
), by_cause AS (
    SELECT causes.*, waiver
    FROM (SELECT DISTINCT name, cause FROM failures) AS causes
    JOIN (FROM check_waivers WHERE run IS NULL AND NOT expired) AS waivers
        ON coalesce(waivers.name = causes.name, true) AND cause LIKE pattern ESCAPE '\'
), matches AS (
    SELECT finding, run_row, waiver FROM held JOIN by_cause USING (name, cause)
    UNION ALL
    SELECT finding, run_row, waiver
    FROM held JOIN check_waiver_runs USING (run_row) JOIN check_waivers AS waivers USING (waiver)
    WHERE NOT ambiguous AND coalesce(waivers.name = held.name, true)
        AND (pattern IS NULL OR cause LIKE pattern ESCAPE '\')
)
SELECT finding, unit, run_row, waiver FROM held LEFT JOIN matches USING (finding, run_row);

-- 3. A failure is waived when it is covered in every run that holds it. The first such waiver gives the reason.
CREATE OR REPLACE TEMP TABLE check_split AS
WITH decided AS (
    SELECT finding, unit, CASE WHEN count(waiver) = count(*) THEN min(waiver) END AS waiver
    FROM check_waiver_matches GROUP BY finding, unit
), parts AS (
    SELECT finding, reason, list(unit) AS units FROM decided LEFT JOIN check_waivers USING (waiver)
    WHERE finding IN (SELECT finding FROM decided WHERE waiver IS NOT NULL)
    GROUP BY finding, reason
)
SELECT finding, check_found.* REPLACE (
    if(parts.reason IS NULL, 'fail', 'waived') AS verdict, parts.reason AS reason, parts.units AS units,
    if(parts.reason IS NULL, offences, NULL) AS offences)
FROM parts JOIN check_found ON check_found.rowid = finding;

DELETE FROM check_found WHERE rowid IN (SELECT finding FROM check_split);
INSERT INTO check_found SELECT * EXCLUDE (finding) FROM check_split;

-- 4. A rule that fails need not say that spans are missing as well. Once the failure is waived, that must be said.
INSERT INTO check_found BY NAME
SELECT contract, rule, 'unknown' AS verdict, severity,
    coalesce(lost, 'neither its requests nor its calls were recorded whole') AS cause, list(DISTINCT unit) AS units
FROM (SELECT contract, rule, severity, unnest(units) AS unit FROM check_found WHERE verdict = 'waived')
ANTI JOIN (SELECT contract, unnest(units) AS unit FROM check_found WHERE verdict <> 'waived') USING (contract, unit)
JOIN check_units USING (unit)
WHERE lost IS NOT NULL OR NOT (requests_whole OR calls_whole)
    AND (contract = health_contract() OR rule IN ('sequence', 'max_tool_calls'))
GROUP BY contract, rule, severity, lost;
