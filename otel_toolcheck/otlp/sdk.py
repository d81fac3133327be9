"""Between the OpenTelemetry SDK's spans and our records."""

import base64
import math
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event as SdkEvent
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from otel_toolcheck.otlp.records import Attributes, Event, Link, Span

_HAS_IS_REMOTE = 0x100
_IS_REMOTE = 0x200
_LATEST_NS = 2**63 - 1


def from_readable(span: ReadableSpan) -> Span:
    context = span.context or trace.INVALID_SPAN_CONTEXT
    parent = span.parent if span.parent and span.parent.span_id else None
    scope = span.instrumentation_scope or InstrumentationScope("")
    return Span(
        trace_id=f"{context.trace_id:032x}",
        span_id=f"{context.span_id:016x}",
        parent_span_id=f"{parent.span_id:016x}" if parent else None,
        name=sound_text(str(span.name)),
        kind=span.kind.value + 1,
        start_ns=_time(span.start_time),
        end_ns=_time(span.end_time),
        status_code=span.status.status_code.value,
        status_message=sound_text(span.status.description or ""),
        attributes=plain_attributes(span.attributes),
        events=[
            Event(
                sound_text(str(event.name)),
                _time(event.timestamp),
                plain_attributes(event.attributes),
                event.dropped_attributes,
            )
            for event in span.events
        ],
        links=[_link(link) for link in span.links],
        resource=plain_attributes(span.resource.attributes),
        resource_schema_url=span.resource.schema_url,
        scope_name=sound_text(scope.name or ""),
        scope_version=sound_text(scope.version or ""),
        scope_attributes=plain_attributes(scope.attributes),
        scope_schema_url=scope.schema_url or "",
        trace_state=context.trace_state.to_header() if context.trace_state else "",
        flags=context.trace_flags | _remoteness(parent),
        dropped_attributes=span.dropped_attributes,
        dropped_events=span.dropped_events,
        dropped_links=span.dropped_links,
    )


def to_readable(span: Span) -> ReadableSpan:
    """The span as the SDK's processors and exporters take it: always marked as sampled, or they would skip it."""
    failed = span.status_code == trace.StatusCode.ERROR.value
    return _RecordedSpan(
        span,
        name=span.name,
        context=_context(span.trace_id, span.span_id),
        parent=_context(span.trace_id, span.parent_span_id) if span.parent_span_id else None,
        resource=Resource(span.resource, span.resource_schema_url),
        attributes=span.attributes,
        events=[SdkEvent(event.name, event.attributes, event.time_ns) for event in span.events],
        links=[trace.Link(_context(link.trace_id, link.span_id), link.attributes) for link in span.links],
        kind=trace.SpanKind(max(span.kind - 1, 0)),
        status=trace.Status(trace.StatusCode(span.status_code), (span.status_message or None) if failed else None),
        start_time=span.start_ns,
        end_time=span.end_ns,
        instrumentation_scope=InstrumentationScope(
            span.scope_name, span.scope_version, span.scope_schema_url, span.scope_attributes
        ),
    )


class _RecordedSpan(ReadableSpan):
    """Keeps the count of dropped attributes, which is how a reader knows that something is missing."""

    def __init__(self, record: Span, **fields: Any) -> None:
        super().__init__(**fields)
        self._record = record

    @property
    def dropped_attributes(self) -> int:
        return self._record.dropped_attributes


def plain_attributes(attributes: Mapping[str, Any] | None) -> Attributes:
    return {sound_text(str(key)): _plain(value) for key, value in attributes.items()} if attributes else {}


def sound_text(text: str) -> str:
    """The text without lone surrogates, which UTF-8 cannot hold."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def plain_float(number: float) -> float | str:
    if math.isfinite(number):
        return float(number)
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return sound_text(str.__str__(value))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return plain_float(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping):
        return plain_attributes(value)
    if isinstance(value, Sequence):
        return [_plain(item) for item in value]
    return sound_text(str(value))


def _link(link: trace.Link) -> Link:
    context = link.context
    return Link(
        f"{context.trace_id:032x}",
        f"{context.span_id:016x}",
        context.trace_state.to_header() if context.trace_state else "",
        plain_attributes(link.attributes),
        link.dropped_attributes,
        context.trace_flags | _remoteness(context),
    )


def _remoteness(context: trace.SpanContext | None) -> int:
    return _HAS_IS_REMOTE | (_IS_REMOTE if context and context.is_remote else 0)


def _time(nanoseconds: int | None) -> int:
    return min(max(int(nanoseconds or 0), 0), _LATEST_NS)


def _context(trace_id: str, span_id: str) -> trace.SpanContext:
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    return trace.SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=False, trace_flags=sampled)
