"""An MLflow trace: its spans, and beside them the session, user and tags."""

from typing import Any

from otel_toolcheck import names
from otel_toolcheck.messages.values import first, mapping
from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources.formats import Format
from otel_toolcheck.sources.formats.span_dump import add_span
from otel_toolcheck.sources.spellings import attributes_of, decoded_text, words

_RENAMED = {"mlflow.trace.session": "session.id", "mlflow.trace.user": "user.id"}


def _parts(document: Any) -> tuple[dict[str, Any], Any]:
    """The trace's details and its spans: from `Trace.to_json`, the REST API, or a row of `search_traces`."""
    if not isinstance(document, dict):
        return {}, None
    info = document if "trace_metadata" in document else mapping(first(document, "info", "trace_info"))
    return info, info and decoded_text((mapping(document.get("data")) or document).get("spans"))


def _matches(document: Any) -> bool:
    info, spans = _parts(document)
    return isinstance(spans, list) and not info.keys().isdisjoint(("trace_id", "request_id"))


def _add(document: Any, decoded: Decoded) -> None:
    info, spans = _parts(document)
    if not spans:
        raise DecodeError("this MLflow trace was exported without its spans")
    details = attributes_of(first(info, "trace_metadata", "request_metadata")) | attributes_of(info.get("tags"))
    labels = {_RENAMED.get(key, key): value for key, value in details.items()}
    labels = {key: value for key, value in labels.items() if not key.startswith("mlflow.")}
    labels[names.ORIGINAL_TRACE_ID] = words(first(info, "trace_id", "request_id"))
    # A span's resource comes back as tags.
    resource = {"service.name": labels.pop("service.name")} if "service.name" in labels else {}
    read = Decoded()
    for record in spans:
        add_span(record, read)
    for span in read.spans:
        span.attributes, span.resource = labels | span.attributes, resource | span.resource
    decoded.extend(read)


FORMAT = Format("MLflow trace", _matches, _add, wrapped=True)
