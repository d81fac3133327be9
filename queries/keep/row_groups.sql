-- The row groups of $table in order: their rows, the bytes of the blocks that they use, and the last of those blocks.
WITH row_groups AS (
    SELECT row_group_id, sum(count) FILTER (column_path = '[0]') AS rows,
        list_filter(list_distinct(flatten(list([block_id] || additional_block_ids))), lambda id: id >= 0) AS blocks
    FROM pragma_storage_info($table) GROUP BY row_group_id
)
SELECT rows::BIGINT, len(blocks) * (SELECT max(block_size) FROM pragma_database_size()), coalesce(list_max(blocks), 0)
FROM row_groups WHERE rows > 0 ORDER BY row_group_id
