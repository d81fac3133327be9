"""OTLP JSON, also as Jaeger's and Tempo's APIs wrap it."""

from typing import Any

from otel_toolcheck.otlp.decode import add_json_request
from otel_toolcheck.otlp.json_messages import lenient_request
from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources.formats import Format

_OTLP_KEYS = {"resourceSpans", "resource_spans", "resourceLogs", "resource_logs", "batches"}
# A Collector may write its metrics to the same file. They are OTLP, and hold nothing to keep.
_METRICS_KEYS = {"resourceMetrics", "resource_metrics"}


def _otlp_request(document: Any) -> Any:
    """Jaeger's v3 API wraps a request in "result", and Tempo's v2 API in "trace"."""
    if not isinstance(document, dict):
        return None
    for request in (document, document.get("result"), document.get("trace")):
        if isinstance(request, dict) and request.keys() & (_OTLP_KEYS | _METRICS_KEYS):
            return request
    return None


def _add_otlp(document: Any, decoded: Decoded) -> None:
    add_json_request(lenient_request(_otlp_request(document), decoded), decoded)
    if "result" in document:  # Jaeger sorts a span's events by name, which would shuffle a history
        for span in decoded.spans:
            span.events.sort(key=lambda event: event.time_ns)


FORMAT = Format("OTLP JSON", lambda document: _otlp_request(document) is not None, _add_otlp)
