-- How many runs each side has, and how many of them have a path.
SELECT
    count(*) FILTER (in_baseline AND has_path) AS baseline,
    count(*) FILTER (in_window AND has_path) AS window,
    count(*) FILTER (in_window AND NOT has_path) AS left_out
FROM (
    SELECT has_path, in_range(start_time) AS in_window,
        start_time >= $baseline_since AND start_time < $baseline_until AS in_baseline
    FROM page_traffic
)
