"""What the Python SDK's console exporters print: one span or one log record to a document, with no scope."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from otel_toolcheck.otlp.decode import add_log, genai_event_name, linked_ids
from otel_toolcheck.otlp.records import Attributes, Event, Link, LogEvent, Span
from otel_toolcheck.otlp.values import (
    KINDS,
    SPAN_ID_DIGITS,
    STATUSES,
    TRACE_ID_DIGITS,
    Decoded,
    InvalidRecordError,
    checked_time,
    convert,
    enum_number,
    optional_id,
    quoted,
    required_id,
)
from otel_toolcheck.sources.formats import Format

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The trace state is printed as Python shows it: ['{key=a, value=b}'].
_TRACE_STATE_ENTRY = re.compile(r"\{key=([^,{}]*), value=([^,{}]*)\}")


class _Context(msgspec.Struct):
    trace_id: str
    span_id: str
    trace_state: str | None = None


class _Status(msgspec.Struct):
    status_code: str = ""
    description: str | None = None


class _Event(msgspec.Struct):
    name: str
    timestamp: str | None = None
    attributes: Attributes | None = None


class _Link(msgspec.Struct):
    context: _Context
    attributes: Attributes | None = None


class _Resource(msgspec.Struct):
    attributes: Attributes | None = None
    schema_url: str | None = None


class _Span(msgspec.Struct):
    context: _Context
    name: str | None = None
    kind: str | None = None
    parent_id: str | None = None
    start_time: str | None = None
    end_time: str | None = None
    status: _Status | None = None
    attributes: Attributes | None = None
    events: list[_Event] | None = None
    links: list[_Link] | None = None
    resource: _Resource | None = None


class _Log(msgspec.Struct):
    trace_id: str | None = None
    span_id: str | None = None
    event_name: str | None = None
    timestamp: str | None = None
    observed_timestamp: str | None = None
    body: Any = None
    attributes: Attributes | None = None


def _matches(document: Any) -> bool:
    return isinstance(document, dict) and (
        document.keys() >= {"context", "start_time"} or document.keys() >= {"body", "observed_timestamp", "span_id"}
    )


def _add(document: Any, decoded: Decoded) -> None:
    if "context" in document:
        decoded.spans.append(_span(convert(document, _Span)))
        return
    log = convert(document, _Log)
    attributes = log.attributes or {}
    name, time = genai_event_name(log.event_name, attributes), _time(log.timestamp or log.observed_timestamp)
    add_log(decoded, LogEvent(log.trace_id or "", log.span_id or "", name, time, log.body, attributes))


def _span(span: _Span) -> Span:
    status, resource = span.status or _Status(), span.resource or _Resource()
    return Span(
        required_id(span.context.trace_id, TRACE_ID_DIGITS, "trace id"),
        required_id(span.context.span_id, SPAN_ID_DIGITS, "span id"),
        optional_id(span.parent_id or "", SPAN_ID_DIGITS, "parent span id"),
        span.name or "",
        kind=enum_number(span.kind or "", KINDS),
        start_ns=_time(span.start_time),
        end_ns=_time(span.end_time),
        status_code=enum_number(status.status_code, STATUSES),
        status_message=status.description or "",
        attributes=span.attributes or {},
        events=[Event(event.name, _time(event.timestamp), event.attributes or {}) for event in span.events or []],
        links=[_link(link) for link in span.links or []],
        resource=resource.attributes or {},
        resource_schema_url=resource.schema_url or "",
        trace_state=_trace_state(span.context),
    )


def _link(link: _Link) -> Link:
    trace_id, span_id = linked_ids(link.context.trace_id, link.context.span_id)
    return Link(trace_id, span_id, _trace_state(link.context), link.attributes or {})


def _trace_state(context: _Context) -> str:
    return ",".join(map("=".join, _TRACE_STATE_ENTRY.findall(context.trace_state or "")))


def _time(written: str | None) -> int:
    if not written:
        return 0
    try:
        time = datetime.fromisoformat(written)
    except ValueError:
        raise InvalidRecordError(f"the time {quoted(written)} is not ISO 8601") from None
    elapsed = time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH
    return checked_time(elapsed // timedelta(microseconds=1) * 1000)


FORMAT = Format("Python console output", _matches, _add, amid_text=True)
