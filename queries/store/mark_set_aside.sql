-- A run that lacks spans that were set aside is incomplete. With $landed_at, the watch judges it again.
UPDATE runs SET
    complete = false, labels_whole = false, landed_at = coalesce($landed_at::TIMESTAMP, landed_at),
    incomplete_code = 'set_aside', incomplete_reason = 'some of its spans were set aside (see toolcheck doctor)'
WHERE trace_id IN (FROM set_aside_traces) AND complete
