-- The agents of the page's traffic, the busiest first. A time in the future is a wrong clock, and must not set the range.
SELECT named(service) AS service, named(agent) AS agent, count(*) AS runs, min(start_time) AS first,
    max(start_time) FILTER (start_time <= $now) AS latest, max(start_time) AS last
FROM page_traffic AS runs
GROUP BY runs.service, runs.agent
ORDER BY 3 DESC, 1, 2
