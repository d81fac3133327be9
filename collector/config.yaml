# OTLP in, and on to `toolcheck serve` and to the backend that you already have. See docs/collector.md.
#   BACKEND_ENDPOINT=https://tracing.example.com otelcol-contrib --config config.yaml

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-localhost}:4317
        max_recv_msg_size_mib: 20 # as over HTTP; spans that hold prompts outgrow the usual 4
      http:
        endpoint: ${env:COLLECTOR_HOST:-localhost}:4318

processors:
  # There is no batch processor, as it would hold acknowledged spans in memory. The queues do the batching.
  memory_limiter:
    check_interval: 1s
    limit_mib: 800

extensions:
  file_storage:
    directory: ${env:COLLECTOR_QUEUE:-/var/lib/otelcol/queue}
    create_directory: true
    fsync: true

exporters:
  otlp_http/toolcheck:
    endpoint: ${env:TOOLCHECK_ENDPOINT:-http://toolcheck:4318}
    headers:
      Authorization: Bearer ${env:TOOLCHECK_TOKEN:-none}
    compression: zstd
    timeout: 60s
    retry_on_failure: &without_end
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0 # or even a persistent queue drops a batch after five minutes
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 2147483648
      batch:
        sizer: bytes
        flush_timeout: 200ms
        min_size: 1048576
        max_size: 25165824 # above the largest request that comes in, and below the receiver's limit

  # Put your backend's own exporter here, or delete it and its two pipelines.
  otlp_http/backend:
    endpoint: ${env:BACKEND_ENDPOINT}
    retry_on_failure: *without_end
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 2147483648

service:
  extensions: [file_storage]
  pipelines:
    traces/toolcheck: &to_toolcheck
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/toolcheck]
    logs/toolcheck: *to_toolcheck # some instrumentors record tool requests only in log events
    traces/backend: &to_backend
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/backend]
    logs/backend: *to_backend
