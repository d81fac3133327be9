-- Each contract's verdicts over time. Those of conversations that end beyond the scope have no bucket.
SELECT contract, if(inside, bucket_of(start_time, $origin, $step_us), NULL) AS bucket, rank, count(*) AS runs
FROM page_verdicts WHERE fits(contract, $contract::VARCHAR)
GROUP BY ALL
