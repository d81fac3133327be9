-- Keeps what a rule selects. The rule's own file takes the place of the word in braces.
INSERT INTO check_found
SELECT contract, $rule, verdict, coalesce($severity::VARCHAR, severity), cause, message, units
FROM (
    SELECT contract, verdict, cause, nullif(message, cause) AS message, list_distinct(flatten(list(units))) AS units
    FROM (
{rule}
    ) AS found(contract, units, verdict, cause, message)
    GROUP BY ALL
)
JOIN check_contracts USING (contract)
