-- Fills search_matches with the runs that have the text as an id, or as the start of one.
-- `place` is an index into PLACES in store/search.py. `is_sure` tells an id from a word or number that begins like one.
CREATE OR REPLACE TEMP TABLE search_matches AS
WITH found AS (
    SELECT run_id, rowid AS source_row,
        CASE
            WHEN {names_run} THEN 0
            WHEN starts_with(run_id, $id::VARCHAR) THEN 1
            WHEN regexp_matches(conversation_id, $start::VARCHAR) THEN 3
            WHEN contains(attributes, $original_key::VARCHAR) THEN
                CASE WHEN lower(attributes ->> $original_path::VARCHAR) = lower($text::VARCHAR) THEN 2 END
        END AS place,
        CASE WHEN place = 3 THEN regexp_matches(conversation_id, $whole::VARCHAR) ELSE place = 2 END AS is_whole
    FROM runs WHERE {selected}
)
SELECT run_id, place, source_row, is_whole OR $is_long AS is_sure
FROM found WHERE place IS NOT NULL
-- "chat-1" means that conversation, if there is one, and not also chat-10 to chat-19.
QUALIFY place <> 3 OR is_whole OR NOT bool_or(is_whole) OVER ()
