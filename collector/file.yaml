# OTLP in, and out to files for `toolcheck import`. No receiver is needed. The folder must exist.
#   COLLECTOR_FILES=traces otelcol-contrib --config file.yaml

receivers:
  otlp:
    protocols:
      grpc: {endpoint: "${env:COLLECTOR_HOST:-localhost}:4317", max_recv_msg_size_mib: 20}
      http: {endpoint: "${env:COLLECTOR_HOST:-localhost}:4318"}

processors:
  memory_limiter: {check_interval: 1s, limit_mib: 800}

exporters:
  # Without `rotation` or `append`, the Collector empties the file whenever it starts.
  file/traces:
    path: ${env:COLLECTOR_FILES:-/var/lib/otelcol}/traces.jsonl
    rotation: &keep_all
      max_megabytes: 100
      max_backups: 0 # deleting files is for whoever imports them
  file/logs:
    path: ${env:COLLECTOR_FILES:-/var/lib/otelcol}/logs.jsonl
    rotation: *keep_all

service:
  pipelines:
    traces/toolcheck:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [file/traces]
    logs/toolcheck:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [file/logs]
