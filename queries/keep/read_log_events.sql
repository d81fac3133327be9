-- An exported file's log events, as records.
SELECT to_json({
    trace_id: trace_id, span_id: span_id, name: name, time_ns: epoch_ns(time), body: body::JSON,
    attributes: attributes::JSON
})
FROM read_parquet($path, hive_partitioning = false, file_row_number = true)
WHERE file_row_number >= $first_row AND file_row_number < $end_row
