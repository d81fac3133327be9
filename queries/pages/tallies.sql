-- Each contract's verdicts over time.
SELECT contract, bucket_of(start_time, $origin, $step_us) AS bucket, rank, count(*) AS runs
FROM page_verdicts WHERE fits(contract, $contract::VARCHAR)
GROUP BY ALL
