-- The address of the trace $trace_id in the backend that it was pulled from, if it was.
-- Any sender can set the attribute, so only a plain web address counts.
SELECT attributes ->> '$."toolcheck.trace_url"' AS address
FROM spans
WHERE trace_id = $trace_id AND landed_at >= (SELECT landed_at FROM traces WHERE trace_id = $trace_id::UUID)
    AND CASE WHEN trace_id = $trace_id THEN regexp_full_match(address, 'https?://[\w.:\[\]-]+(/[!-~]*)?') END
LIMIT 1
