-- After waive.sql: each waiver's status, in order, and for one that matched nothing, the likeliest reason.
WITH idle AS MATERIALIZED (
    FROM check_waivers ANTI JOIN check_waiver_matches USING (waiver) WHERE NOT expired
), findings AS MATERIALIZED (
    SELECT check_found.rowid AS finding, name, verdict, cause, message, units
    FROM check_found JOIN check_contracts USING (contract) WHERE verdict <> 'waived' AND EXISTS (FROM idle)
), near AS (
    -- The findings that a waiver would match but for their verdict, their message or their run in a conversation.
    SELECT waiver, finding, unit
    FROM (SELECT finding, unnest(units) AS unit FROM findings)
    JOIN check_members USING (unit) JOIN check_waiver_runs USING (run_row)
    UNION ALL
    SELECT waiver, finding, NULL FROM idle, findings
    WHERE run IS NULL AND (cause LIKE pattern ESCAPE '\' OR message LIKE pattern ESCAPE '\')
), hints AS (
    SELECT waiver, 0 AS rank, 'several runs have an id that starts so; give the whole id' AS hint
    FROM check_waiver_runs WHERE ambiguous
    UNION ALL
    SELECT waiver, if(verdict = 'fail', 1, 2), CASE
        WHEN verdict = 'unknown' THEN 'the verdict is unknown, which cannot be waived'
        WHEN cause NOT LIKE pattern ESCAPE '\' THEN format('a failure has the cause "{}"', cause)
        ELSE 'the failure of its conversation is in the run ' || runs.run_id
    END
    FROM near JOIN idle USING (waiver) JOIN findings USING (finding)
    LEFT JOIN check_offending_runs USING (finding, unit)
    LEFT JOIN runs ON runs.rowid = run_row
    WHERE coalesce(idle.name = findings.name, true)
)
SELECT CASE WHEN expired THEN 'expired' WHEN waiver IN (SELECT waiver FROM idle) THEN 'unmatched' ELSE 'used' END, hint
FROM check_waivers
LEFT JOIN (SELECT waiver, min((rank, hint))[2] AS hint FROM hints GROUP BY waiver) USING (waiver)
ORDER BY waiver
