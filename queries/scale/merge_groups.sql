-- Spark SQL. The groups of all shards added up, and ranked as check/groups.sql ranks those of one store.
WITH parts AS (
    SELECT part.* FROM (
        SELECT from_json(text, 'contract STRING, position INT, rules ARRAY<STRING>, verdict STRING, severity STRING,
            cause STRING, message STRING, count BIGINT, side STRING, reason STRING,
            examples ARRAY<STRUCT<start_us: BIGINT, run_id: STRING, shard: INT>>', map('mode', 'FAILFAST')) AS part
        FROM {outcomes} WHERE kind = 'group'
    )
), causes AS (
    SELECT contract, position, verdict, severity, cause, reason,
        array_sort(array_distinct(flatten(collect_set(rules)))) AS rules,
        coalesce(min(message), cause) AS message,
        sum(count) AS count,
        min(side) AS side,
        slice(sort_array(flatten(collect_list(examples)), false), 1, 3) AS examples
    FROM parts GROUP BY contract, position, verdict, severity, cause, reason
), ranked AS (
    SELECT *, count(*) OVER (PARTITION BY verdict) AS of_verdict,
        row_number() OVER (PARTITION BY verdict ORDER BY severity NULLS LAST, count DESC, position, cause, reason) AS rank
    FROM causes
)
SELECT contract, rules, verdict, severity, cause, message, count, examples, side, of_verdict, reason
FROM ranked WHERE rank <= :most
ORDER BY verdict, rank
