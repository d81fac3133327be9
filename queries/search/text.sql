-- Adds to search_matches the runs that have the text in a question or an argument, each with its first such row.
-- `place` is an index into PLACES in store/search.py. $in_json is quick, and $aligned rules out what it finds
-- in the middle of an escape such as \n.
INSERT INTO search_matches
WITH found AS (
    SELECT run_id, 4 AS place, rowid AS source_row FROM runs
    WHERE landed_at >= $landed AND regexp_matches(input, $plain::VARCHAR)
    UNION ALL
    SELECT run_id, if(replayed, 8, 5), rowid FROM user_messages
    WHERE landed_at >= $landed AND regexp_matches(text, $plain::VARCHAR)
    UNION ALL
    SELECT run_id, 6, rowid FROM tool_calls
    WHERE landed_at >= $landed AND CASE WHEN regexp_matches(args, $in_json::VARCHAR) THEN regexp_matches(args, $aligned::VARCHAR) END
    UNION ALL
    SELECT run_id, 7, rowid FROM tool_requests
    WHERE landed_at >= $landed AND CASE WHEN regexp_matches(args, $in_json::VARCHAR) THEN regexp_matches(args, $aligned::VARCHAR) END
), firsts AS (
    SELECT run_id, min((place::BIGINT << 48) + source_row) AS first FROM found GROUP BY run_id
), placed AS (
    SELECT run_id, first >> 48 AS place, first & ((1::BIGINT << 48) - 1) AS source_row
    FROM firsts JOIN (SELECT run_id, service, conversation_id FROM runs WHERE {selected}) USING (run_id)
    -- Each later run of a conversation replays a message, and it is enough to find the run in which it was said.
    QUALIFY place < 8 OR conversation_id IS NULL OR NOT bool_or(place IN (4, 5)) OVER (PARTITION BY service, conversation_id)
)
SELECT run_id, place, source_row, false FROM placed ANTI JOIN search_matches USING (run_id)
