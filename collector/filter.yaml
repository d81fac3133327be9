# Keeps unrelated spans and logs from toolcheck; your backend still gets everything. Lay it over another config:
#   otelcol-contrib --config config.yaml --config filter.yaml
#
# It names what to drop, never what to keep. Any span between an agent and its calls holds the run together, even one
# with no GenAI attribute, so list only spans that never have an agent, a model call or a tool call beneath them.

processors:
  filter/unrelated:
    error_mode: ignore # what cannot be judged is kept
    trace_conditions:
      # Database and cache queries.
      - >-
        span.kind == SPAN_KIND_CLIENT and span.attributes["gen_ai.operation.name"] == nil
        and (span.attributes["db.system.name"] != nil or span.attributes["db.system"] != nil)
      # Probes and scrapes.
      - >-
        span.kind == SPAN_KIND_SERVER
        and IsMatch(span.attributes["http.route"], "^/(healthz?|livez|readyz?|metrics)$")
      # The span for each chunk that an ASGI server sends or receives.
      - span.kind == SPAN_KIND_INTERNAL and span.attributes["asgi.event.type"] != nil
    log_conditions:
      - not IsMatch(log.event_name, "^gen_ai[.]") and not IsMatch(log.attributes["event.name"], "^gen_ai[.]")

service:
  pipelines:
    traces/toolcheck:
      processors: [memory_limiter, filter/unrelated]
    logs/toolcheck:
      processors: [memory_limiter, filter/unrelated]
