-- The last answer matches $pattern. This runs once for each pattern, so that it is compiled once.
WITH judged AS (
    SELECT contract, unit, output, regexp_matches(output, $pattern::VARCHAR) AS found,
        CASE
            WHEN lost IS NOT NULL THEN lost  -- the last answer may be another
            WHEN found THEN NULL
            WHEN unfinished IS NOT NULL THEN 'there is no such answer yet, and ' || unfinished
            WHEN output IS NULL THEN 'the answer was not recorded' || remedy('output')
            WHEN has_marks(output) THEN 'the answer was not recorded whole'
        END AS doubt
    FROM subjects_of('output')
    JOIN runs ON runs.rowid = run_row_of(unit)
    WHERE setting = $pattern::VARCHAR
)
SELECT contract, [unit], if(doubt IS NULL, 'fail', 'unknown'),
    coalesce(doubt, 'the answer does not match ' || $pattern::VARCHAR),
    CASE WHEN doubt IS NULL THEN
        format('expected an answer that matches {}, got "{}"', $pattern::VARCHAR, clipped(output, 80)) END
FROM judged
WHERE doubt IS NOT NULL OR NOT found
