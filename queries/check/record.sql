-- Keeps what a rule selects. The rule's own file takes the place of the word in braces.
INSERT INTO check_found
SELECT contract, $rule, verdict, coalesce($severity::VARCHAR, severity), cause, message, units, unrecorded, side
FROM (
    SELECT contract, verdict, cause, nullif(message, cause) AS message, list_distinct(flatten(list(units))) AS units,
        unrecorded, side
    FROM (
        FROM (
{rule}
        ) AS found(contract, units, verdict, cause, message)
        UNION ALL BY NAME
        SELECT NULL::VARCHAR AS unrecorded, NULL::VARCHAR AS side WHERE false  -- these columns are optional
    )
    GROUP BY ALL
)
JOIN check_contracts USING (contract)
