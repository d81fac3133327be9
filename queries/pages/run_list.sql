-- How many runs meet the conditions of pages/listing.py, and the latest of them before the cursor.
WITH matched AS MATERIALIZED (
    SELECT place, start_time, start_time < $before OR (start_time = $before AND place < $place) AS is_older
    FROM {runs} WHERE {conditions}
)
SELECT count(*) AS total, count(*) FILTER (is_older) AS older,
    (SELECT list(place) FROM (FROM matched WHERE is_older ORDER BY start_time DESC, place DESC LIMIT $most)) AS places
FROM matched
