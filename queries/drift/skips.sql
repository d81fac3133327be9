-- Tools that may have been skipped: runs that use a tool against those of their stratum that use just the same others.
-- Another mix of tasks moves whole sets of tools, which this does not see. Gives tables as shifts.sql does, and the
-- baseline's swing as swing.sql does.
WITH sets AS (
    SELECT look, stratum, side, day, list_sort(list_distinct(if(source = 'calls', calls, requests))) AS tools, sum(runs) AS runs
    FROM drift_cells JOIN drift_sources USING (look) JOIN drift_profiles USING (profile)
    WHERE NOT adopted AND list_contains($looks::INTEGER[], look) AND if(source = 'calls', calls, requests) IS NOT NULL
    GROUP BY ALL
), with_tool AS (
    SELECT look, stratum, side, day, runs, tool, list_filter(tools, lambda other: other <> tool) AS rest
    FROM (SELECT *, unnest(tools) AS tool FROM sets)
), pairs AS (
    SELECT DISTINCT stratum, tool, rest FROM with_tool SEMI JOIN (SELECT stratum, tools AS rest FROM sets) USING (stratum, rest)
), daily AS (
    SELECT look, tool, hash(stratum, rest) AS pair, side, day, sum(runs)::DOUBLE AS n, sum(runs * used)::DOUBLE AS x
    FROM (
        SELECT *, 1 AS used FROM with_tool SEMI JOIN pairs USING (stratum, tool, rest)
        UNION ALL BY NAME
        SELECT *, 0 AS used FROM (SELECT * RENAME (tools AS rest) FROM sets) JOIN pairs USING (stratum, rest)
    )
    GROUP BY ALL
), tables AS (
    SELECT look, tool, pair, sum(n * (1 - side)) AS n0, sum(n * side) AS n1, sum(x * (1 - side)) AS x0, sum(x * side) AS x1
    FROM daily GROUP BY ALL
), tested AS (
    SELECT look, tool, list([n0, n1, x0, x1]::BIGINT[]) AS tables, sum(n1 * x0 / n0 - x1) AS missing,
        count(*) OVER (PARTITION BY look) AS tests
    FROM tables WHERE n0 > 0 AND n1 > 0 GROUP BY look, tool
), days AS (
    SELECT look, tool, sum(x - n * x0 / n0) AS e, sum(n * (n0 - n) * x0 * (n0 - x0) / (n0 * n0 * (n0 - 1))) AS v
    FROM daily JOIN tables USING (look, tool, pair) WHERE side = 0 AND n0 > 1 GROUP BY look, tool, day
), swings AS (
    SELECT look, tool, [sum(e * e - v), sum(v * v), avg(v), count(*)] AS swing FROM days WHERE v > 0 GROUP BY ALL
)
SELECT look, tool, tests, tables, swing FROM tested LEFT JOIN swings USING (look, tool) WHERE missing > 1 ORDER BY look, tool;
