-- It took no longer than this. A conversation takes the time of its runs, and not that between them.
SELECT contract, [unit], if(seconds > amount, 'fail', 'unknown') AS verdict,
    if(verdict = 'fail', format('took more than {} s', spelled(amount)), coalesce(lost, 'its times were not recorded')),
    CASE WHEN verdict = 'fail' THEN
        format('expected to take at most {} s, got {} s', spelled(amount), spelled(ceil(round(seconds * 1000, 3)) / 1000)) END
FROM subjects_of('max_seconds')
WHERE seconds > amount OR seconds IS NULL OR lost IS NOT NULL
