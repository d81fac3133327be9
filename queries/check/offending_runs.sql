-- The runs that hold each failure of check_found. In a conversation those are the runs of its offences or, where no
-- call is to blame, the last run.
CREATE OR REPLACE TEMP VIEW check_offending_runs AS
WITH failures AS (
    SELECT rowid AS finding, unnest(units) AS unit FROM check_found WHERE verdict = 'fail'
), offences AS (
    SELECT finding, unnest(offence) FROM (SELECT rowid AS finding, unnest(offences) AS offence FROM check_found)
), members AS (
    SELECT unit, run_row, calls_before, coalesce(len(executed), 0) AS calls, coalesce(len(requested), 0) AS requests,
        (sum(requests) OVER (PARTITION BY unit ORDER BY runs_before) - requests)::BIGINT AS requests_before
    FROM check_conversation_runs JOIN runs ON runs.rowid = run_row
    WHERE unit IN (SELECT unit FROM offences)
), places AS (
    SELECT unit, run_row, 'call' AS kind, unnest(range(calls_before + 1, calls_before + calls + 1)) AS place FROM members
    UNION ALL
    SELECT unit, run_row, 'request', unnest(range(requests_before + 1, requests_before + requests + 1)) FROM members
    UNION ALL
    SELECT unit, run_row, 'run', run_row FROM members
), holders AS (
    SELECT DISTINCT finding, unit, run_row FROM offences JOIN places USING (unit, kind, place)
)
SELECT finding, unit, coalesce(run_row, run_row_of(unit)) AS run_row
FROM failures LEFT JOIN holders USING (finding, unit)
