-- No more calls than this in all. Too many fails even where others may be missing.
SELECT contract, units, if(len(executed) > amount, 'fail', 'unknown') AS verdict,
    if(verdict = 'fail', 'more than ' || counted(amount, 'tool call'), calls_gap),
    CASE WHEN verdict = 'fail' THEN
        format('expected at most {}, got {:,}', counted(amount, 'tool call'), len(executed)) END,
    CASE WHEN verdict = 'unknown' THEN calls_unrecorded END AS unrecorded,
    offences_at(units, 'call', range(amount::BIGINT + 1, len(executed) + 1)) AS offences
FROM cases_of('max_tool_calls') JOIN check_rules USING (contract)
WHERE rule = 'max_tool_calls' AND (len(executed) > amount OR NOT calls_whole)
