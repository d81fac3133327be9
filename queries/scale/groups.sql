-- The rows of check/groups.sql for one shard, with what merge_groups.sql needs to order them and their examples.
WITH numbered AS (
    SELECT rowid AS number, * FROM shard_groups
), dated AS (
    SELECT number, list({start_us: epoch_us(start_time), run_id: run_id, shard: $shard::INTEGER}) AS examples
    FROM (SELECT number, unnest(examples) AS run_id FROM numbered) JOIN runs USING (run_id)
    GROUP BY number
)
SELECT 'group' AS kind,
    to_json({
        contract: name, position: contracts.contract, rules: rules, verdict: verdict, severity: numbered.severity,
        cause: cause, message: nullif(message, cause), count: count, side: side, examples: dated.examples,
        reason: reason
    })::VARCHAR AS text,
    NULL::BIGINT AS start_us, NULL::VARCHAR AS run_id, NULL::BIGINT AS place
FROM numbered JOIN dated USING (number) JOIN check_contracts AS contracts ON contracts.name = numbered.contract
