-- For each comparison: the days of its window, and the runs left out as their question was counted that day already.
SELECT look, days, (placed - counted)::BIGINT
FROM (SELECT look, count(DISTINCT day) AS days, sum(runs) AS counted FROM drift_cells WHERE side = 1 GROUP BY look)
JOIN (SELECT look, sum(runs) AS placed FROM drift_placed WHERE side = 1 GROUP BY look) USING (look);
