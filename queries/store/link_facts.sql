-- What each span says, with its place among the others. A line that has no link has been read again, or is not needed.
CREATE OR REPLACE TEMP TABLE facts AS
SELECT
    incoming.* EXCLUDE (line, parent_span_id), id, trace, parent,
    CASE WHEN parent IS NULL THEN parent_span_id END AS missing_parent
FROM incoming
JOIN (
    SELECT
        unnest(links.lines) AS line, unnest(links.traces) AS trace, unnest(links.parents) AS parent,
        unnest(range(len(links.lines)))::INTEGER AS id
    FROM (SELECT from_json($links, '{"lines": ["INTEGER"], "traces": ["INTEGER"], "parents": ["INTEGER"]}') AS links)
) USING (line)
