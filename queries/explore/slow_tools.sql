-- Where the time in tools goes, in seconds, the largest total first. Only calls that have a span of their own are timed.
SELECT service, name AS tool,
    count(*) AS calls,
    round(sum(seconds), 3) AS total,
    round(median(seconds), 3) AS median,
    round(quantile_disc(seconds, 0.95), 3) AS p95,
    arg_max(run_id, seconds) AS slowest_run
FROM (SELECT run_id, name, epoch(end_time - start_time) AS seconds FROM tool_calls WHERE NOT inferred)
JOIN runs USING (run_id)
GROUP BY service, name
ORDER BY total DESC, service, tool;
