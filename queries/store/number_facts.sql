-- The facts of the traces in `arrivals`, numbered in clock order, each with its parent's number.
CREATE OR REPLACE TEMP TABLE facts AS
WITH
numbered AS MATERIALIZED (
    SELECT
        span_facts.rowid AS place, trace, span_id, parent_span_id,
        (row_number() OVER (ORDER BY start_ns, end_ns, span_id))::INTEGER AS id
    FROM span_facts JOIN (SELECT trace_id, (row_number() OVER ())::INTEGER AS trace FROM arrivals) USING (trace_id)
    WHERE landed_at >= $since
),
linked AS (
    SELECT child.place, child.trace, child.id, above.id AS parent
    FROM numbered AS child
    LEFT JOIN numbered AS above ON above.trace = child.trace AND above.span_id = child.parent_span_id
)
SELECT
    span_facts.* EXCLUDE (size, landed_at), trace, id, parent,
    CASE WHEN parent IS NULL THEN parent_span_id END AS missing_parent
FROM span_facts JOIN linked ON linked.place = span_facts.rowid
WHERE landed_at >= $since
