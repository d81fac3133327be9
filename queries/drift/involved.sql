-- For findings that name no tool: the tools whose features moved most taken together, though none did enough alone.
WITH scores AS (
    SELECT look, feature, excess * excess / variance - 1 AS surprise
    FROM drift_sums
    WHERE list_contains($looks::INTEGER[], look) AND variance > 0
), by_tool AS (
    SELECT look, name, round(sum(surprise) / sqrt(count(*)), 6) AS score
    FROM (
        SELECT look, surprise, unnest(list_distinct([tool, if(kind = 'next', detail, '')])) AS name
        FROM scores JOIN drift_feature_names USING (feature)
        WHERE basis = 'paths'
    )
    WHERE name <> ''
    GROUP BY look, name
)
SELECT look, arg_max(name, (score, name), 3) FROM by_tool WHERE score > 2 GROUP BY look;
