-- The causes that only runs of the traces $ids have, and that may quote them, longest first. A contract's own SQL can
-- put anything in a cause, and the other rules here name the keys of arguments and results.
SELECT cause
FROM findings
WHERE rule IN ('sql', 'args', 'results', 'invalid_args', 'request_mismatch') AND verdict <> 'unknown' AND cause <> ''
GROUP BY cause
HAVING bool_and(run_id[:32] IN (SELECT unnest(string_split($ids, ','))))
ORDER BY length(cause) DESC
