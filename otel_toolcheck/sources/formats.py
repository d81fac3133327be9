"""The kinds of JSON document that a trace file may hold, told apart by their shape."""

from collections.abc import Callable
from typing import Any, NamedTuple

from otel_toolcheck.otlp.decode import add_json_request
from otel_toolcheck.otlp.json_messages import fitted_request
from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources.agentsnap import is_golden
from otel_toolcheck.sources.console import add_console, is_console
from otel_toolcheck.sources.jaeger import add_jaeger, is_jaeger
from otel_toolcheck.sources.transcripts import add_golden, add_history, is_history

_OTLP_KEYS = {"resourceSpans", "resource_spans", "resourceLogs", "resource_logs", "batches"}
# A Collector may write its metrics to the same file. They are OTLP, and hold nothing to keep.
_METRICS_KEYS = {"resourceMetrics", "resource_metrics"}


class Format(NamedTuple):
    name: str
    # Shown any parsed JSON. If it accepts a list of one item, arrays that start with such an item are not split.
    matches: Callable[[Any], bool]
    # Appends records, or counts them as rejected. It may raise DecodeError.
    add: Callable[[Any, Decoded], None]
    # It is printed to standard output, so the program's own text lies between its records.
    amid_text: bool = False


def _otlp_request(document: Any) -> Any:
    """Jaeger's v3 API wraps a request in "result", and Tempo's v2 API in "trace"."""
    if not isinstance(document, dict):
        return None
    for request in (document, document.get("result"), document.get("trace")):
        if isinstance(request, dict) and request.keys() & (_OTLP_KEYS | _METRICS_KEYS):
            return request
    return None


def _add_otlp(document: Any, decoded: Decoded) -> None:
    add_json_request(fitted_request(_otlp_request(document), decoded), decoded)


OTLP_JSON = Format("OTLP JSON", lambda document: _otlp_request(document) is not None, _add_otlp)
FORMATS = (
    OTLP_JSON,
    Format("Jaeger JSON", is_jaeger, add_jaeger),
    Format("Python console output", is_console, add_console, amid_text=True),
    Format("message history", is_history, add_history),
    Format("agentsnap golden", is_golden, add_golden),
)


def format_of(document: Any) -> Format | None:
    return next((known for known in FORMATS if known.matches(document)), None)
