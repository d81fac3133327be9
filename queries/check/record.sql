-- Keeps what a rule selects. The rule's own file takes the place of the word in braces.
INSERT INTO check_found
SELECT contract, $rule, verdict, coalesce($severity::VARCHAR, severity), cause, message, units, unrecorded, side,
    offences, NULL
FROM (
    SELECT contract, verdict, cause, nullif(message, cause) AS message, list_distinct(flatten(list(units))) AS units,
        unrecorded, side, flatten(list(offences) FILTER (offences IS NOT NULL)) AS offences
    FROM (
        FROM (
{rule}
        ) AS found(contract, units, verdict, cause, message)
        UNION ALL BY NAME
        SELECT NULL::VARCHAR AS unrecorded, NULL::VARCHAR AS side,  -- these columns are optional
            NULL::STRUCT(unit BIGINT, kind VARCHAR, place BIGINT)[] AS offences
        WHERE false
    )
    GROUP BY ALL
)
JOIN check_contracts USING (contract)
