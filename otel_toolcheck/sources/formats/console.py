"""What the Python SDK's console exporters print: one span or one log record to a document, with no scope."""

from typing import Any

from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources.formats import Format
from otel_toolcheck.sources.formats.log_dump import add_log_record
from otel_toolcheck.sources.formats.span_dump import add_span


def _matches(document: Any) -> bool:
    if not isinstance(document, dict) or "span_kind" in document:  # Phoenix's spans look much the same
        return False
    return document.keys() >= {"context", "start_time"} or document.keys() >= {"body", "observed_timestamp", "span_id"}


def _add(document: Any, decoded: Decoded) -> None:
    (add_span if "context" in document else add_log_record)(document, decoded)


FORMAT = Format("Python console output", _matches, _add, amid_text=True)
