# Spreads traces over several receivers by trace id, each whole on one. Lay it over config.yaml:
#   otelcol-contrib --config config.yaml --config balance.yaml --config filter.yaml

exporters:
  load_balancing:
    routing_key: traceID
    resolver:
      # A fixed list, so that a receiver that is down keeps its share. A resolver that left it out meanwhile would
      # send the rest of its open traces to another.
      static:
        hostnames: [toolcheck-0.toolcheck:4317, toolcheck-1.toolcheck:4317, toolcheck-2.toolcheck:4317]
    protocol:
      otlp:
        tls: &tls {insecure: true}
        headers: &headers
          Authorization: Bearer ${env:TOOLCHECK_TOKEN:-none}
        compression: gzip
        timeout: 60s
        # These would hold acknowledged spans in memory. Off, a failure reaches the queue on the disk, below.
        sending_queue: {enabled: false}
        retry_on_failure: {enabled: false}
    retry_on_failure: &retry {enabled: true, initial_interval: 1s, max_interval: 10s, max_elapsed_time: 0}
    sending_queue: &queue {enabled: true, storage: file_storage, sizer: bytes, queue_size: 2147483648}

  # The balancer hashes a span's trace id as bytes but a log record's as text, and so would part events from their
  # spans. Every receiver gets the logs instead.
  otlp_grpc/logs-0: &logs
    endpoint: toolcheck-0.toolcheck:4317
    tls: *tls
    headers: *headers
    timeout: 60s
    retry_on_failure: *retry
    sending_queue: *queue
  otlp_grpc/logs-1: {<<: *logs, endpoint: "toolcheck-1.toolcheck:4317"}
  otlp_grpc/logs-2: {<<: *logs, endpoint: "toolcheck-2.toolcheck:4317"}

service:
  pipelines:
    traces/toolcheck:
      exporters: [load_balancing]
    logs/toolcheck:
      exporters: [otlp_grpc/logs-0, otlp_grpc/logs-1, otlp_grpc/logs-2]
