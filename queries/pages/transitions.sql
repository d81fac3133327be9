-- In how many runs of each side a tool follows another directly. A run counts once for each step that it takes.
-- An empty name is the start or the end; a row with no target counts a tool's runs, and one with no source all runs.
WITH paths AS MATERIALIZED (
    SELECT row_number() OVER () AS id, * FROM (
        SELECT path, count(*) FILTER (in_baseline) AS before, count(*) FILTER (in_window) AS after
        FROM (
            SELECT path,
                start_time >= $baseline_since AND start_time < $baseline_until
                    AND is_sampled(place, $baseline_one_in) AS in_baseline,
                in_range(start_time) AND is_sampled(place, $window_one_in) AS in_window
            FROM page_traffic
            WHERE has_path AND (in_baseline OR in_window)
                AND start_time >= least($baseline_since, (page()).since)
                AND start_time < greatest($baseline_until, (page()).until)
        )
        GROUP BY path
    )
), steps AS (
    SELECT DISTINCT id, before, after, unnest([''] || path) AS source, unnest(path || ['']) AS target FROM paths
)
SELECT source, target, sum(before)::BIGINT AS before, sum(after)::BIGINT AS after
FROM (
    SELECT source, target, before, after FROM steps
    UNION ALL
    SELECT source, NULL, before, after FROM (SELECT DISTINCT id, source, before, after FROM steps) WHERE source <> ''
    UNION ALL
    SELECT NULL, NULL, before, after FROM paths
)
GROUP BY ALL
ORDER BY sum(before + after) DESC, source NULLS FIRST, target NULLS FIRST
LIMIT $most
