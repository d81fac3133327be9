-- The results that any rule with expressions may read. They are stored compressed, and unpacking them costs more than
-- most rules do, so it is done once.
CREATE OR REPLACE TEMP TABLE check_read_results AS
WITH readers AS (
    SELECT DISTINCT contract, rule, place FROM check_rules WHERE reads_result
), held AS (
    SELECT contract, list(DISTINCT name) AS held FROM check_tools SEMI JOIN readers USING (contract, rule, place)
    WHERE setting NOT IN ('other', 'source') GROUP BY contract
), calling AS (
    SELECT run_id, landed_at FROM check_members
    WHERE unit IN (SELECT unnest(units) FROM check_cases JOIN held USING (contract) WHERE list_has_any(executed, held))
)
SELECT tool_calls.rowid AS call_row, result::VARCHAR AS result
FROM tool_calls SEMI JOIN calling USING (run_id, landed_at)
WHERE name IN (SELECT name FROM check_tools WHERE reads_result)
