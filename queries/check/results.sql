-- Each result as JSON, oldest run first. Results with the same findings share one list of them.
WITH numbered AS MATERIALIZED (
    SELECT contract, verdict, units,
        row_number() OVER (ORDER BY verdict, severity, rule, cause, message, reason) AS finding,
        if(reason IS NULL,
            to_json({rule: rule, verdict: verdict, severity: severity, message: coalesce(message, cause), cause: cause}),
            to_json({rule: rule, verdict: verdict, severity: severity, message: coalesce(message, cause), cause: cause,
                reason: reason})) AS text
    FROM check_found
), results AS MATERIALIZED (
    SELECT contract, unit, coalesce(min(verdict), 'pass') AS verdict, list_sort(list(finding)) AS findings
    FROM (
        SELECT contract, unnest(units) AS unit, verdict, finding FROM numbered
        UNION ALL
        SELECT contract, unit, NULL, NULL FROM check_pairs WHERE $passes
    )
    GROUP BY ALL
), texts AS (
    SELECT findings, array_to_string(list_transform(list_sort(list((finding, text))), lambda each: each[2]), ',') AS text
    FROM (SELECT findings, unnest(findings) AS finding FROM (SELECT DISTINCT findings FROM results))
    JOIN numbered USING (finding)
    GROUP BY findings
)
SELECT concat('{"run_id":', to_json(run_id), ',"trace_id":', to_json(trace_id), ',"contract":', to_json(name),
    ',"verdict":"', verdict, '","findings":[', text, '],"intent":', coalesce(to_json(intent), 'null'), '}')
FROM results
LEFT JOIN texts USING (findings)
JOIN check_contracts USING (contract)
JOIN runs ON runs.rowid = run_row_of(unit)
ORDER BY start_time, run_id, contract = health_contract(), contract
