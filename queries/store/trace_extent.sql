-- The services and the times of what is stored of one trace.
SELECT service, epoch_ns(min(start_time)), epoch_ns(max(end_time)) FROM spans WHERE trace_id = ? GROUP BY service
