-- The last answer matches $setting. This runs once for each pattern, so that it is compiled once.
WITH judged AS (
    SELECT contract, unit, output, regexp_matches(output, $setting::VARCHAR) AS found,
        CASE
            WHEN lost IS NOT NULL THEN lost  -- the last answer may be another
            WHEN found THEN NULL
            WHEN unfinished IS NOT NULL THEN 'there is no such answer yet, and ' || unfinished
            WHEN output IS NULL THEN 'the answer was not recorded'
            WHEN has_marks(output) THEN 'the answer was not recorded whole'
        END AS doubt,
        CASE WHEN lost IS NULL AND unfinished IS NULL AND output IS NULL THEN 'output' END AS unrecorded
    FROM subjects_of('output')
    JOIN runs ON runs.rowid = run_row_of(unit)
    WHERE setting = $setting::VARCHAR
)
SELECT contract, [unit], if(doubt IS NULL, 'fail', 'unknown'),
    coalesce(doubt, 'the answer does not match ' || $setting::VARCHAR),
    CASE WHEN doubt IS NULL THEN
        format('expected an answer that matches {}, got "{}"', $setting::VARCHAR, clipped(output, 80)) END,
    unrecorded
FROM judged
WHERE doubt IS NOT NULL OR NOT found
