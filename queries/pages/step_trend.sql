-- How many runs take one step, over time.
SELECT bucket_of(start_time, $origin, $step_us) AS bucket, count(*) AS runs,
    count(*) FILTER (takes_step(path, $source, $target)) AS taking
FROM page_runs WHERE has_path AND is_sampled(place, $one_in)
GROUP BY ALL
