-- The start of each service's first and last selected run; NULL for a service with none.
SELECT service, unnest([min(start_time) FILTER (selected), max(start_time) FILTER (selected)]) AS start_time
FROM (SELECT service, start_time, {selected} AS selected FROM runs)
GROUP BY service
