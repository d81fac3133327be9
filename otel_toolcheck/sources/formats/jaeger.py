"""Jaeger's JSON, as its query API and its "Download JSON" button write it."""

from typing import Any

import msgspec

from otel_toolcheck.otlp.decode import check_repetition, linked_ids
from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.otlp.records import STATUS_ERROR, Attributes, Event, Link, Span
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
    required_id,
)
from otel_toolcheck.sources.formats import Format

_NS_PER_MICROSECOND = 1000


class _Tag(msgspec.Struct):
    key: str
    type: str = ""
    value: Any = None


class _Reference(msgspec.Struct, rename={"kind": "refType", "trace_id": "traceID", "span_id": "spanID"}):
    trace_id: str
    span_id: str
    kind: str = "CHILD_OF"


class _Log(msgspec.Struct):
    timestamp: int = 0
    fields: list[_Tag] | None = None


class _Process(msgspec.Struct, rename="camel"):
    service_name: str = ""
    tags: list[_Tag] | None = None


class _Span(msgspec.Struct, rename="camel"):
    trace_id: str = msgspec.field(name="traceID")
    span_id: str = msgspec.field(name="spanID")
    start_time: int
    duration: int = 0
    operation_name: str | None = None
    parent_span_id: str | None = msgspec.field(name="parentSpanID", default=None)
    process_id: str | None = msgspec.field(name="processID", default=None)
    process: _Process | None = None
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None


def _matches(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    traces = document.get("data")
    if traces == [] and "total" in document:
        return True
    return any(map(_is_trace, traces)) if isinstance(traces, list) else _is_trace(document)


def _is_trace(trace: Any) -> bool:
    return (
        isinstance(trace, dict) and isinstance(trace.get("spans"), list) and bool({"traceID", "processes"} & {*trace})
    )


def _add(document: Any, decoded: Decoded) -> None:
    traces = document.get("data")
    for trace in traces if isinstance(traces, list) else [document]:
        try:
            if not _is_trace(trace):
                raise InvalidRecordError("a Jaeger trace has no list of spans")
            processes = convert(trace.get("processes") or {}, dict[str, _Process])
        except InvalidRecordError as error:
            decoded.reject(error)
            continue
        resources = {key: _resource(process) for key, process in processes.items()}
        sizes = (len(msgspec.json.encode(resource)) for resource in resources.values())
        check_repetition(max(sizes, default=0) * len(trace["spans"]))
        for span in trace["spans"]:
            try:
                decoded.spans.append(_span(convert(span, _Span), resources))
            except DecodeError as error:
                decoded.reject(error)


def _span(span: _Span, resources: dict[str, Attributes]) -> Span:
    # Jaeger leaves out leading zeros, and so writes a 64-bit trace id in 16 digits.
    trace_id = required_id(span.trace_id.zfill(TRACE_ID_DIGITS), TRACE_ID_DIGITS, "trace id")
    references = span.references or []
    inside = [r for r in references if r.trace_id.zfill(TRACE_ID_DIGITS).lower() == trace_id]
    parent = min(inside, key=lambda reference: reference.kind != "CHILD_OF", default=None)
    parent_id = parent.span_id if parent else span.parent_span_id or ""
    tags = _attributes(span.tags)
    status = enum_number(_text(tags, "otel.status_code"), STATUSES)
    if tags.get("error") in (True, "true"):
        status = STATUS_ERROR
        del tags["error"]
    return Span(
        trace_id,
        required_id(span.span_id.zfill(SPAN_ID_DIGITS), SPAN_ID_DIGITS, "span id"),
        optional_id(parent_id.zfill(SPAN_ID_DIGITS), SPAN_ID_DIGITS, "parent span id"),
        span.operation_name or "",
        kind=enum_number(_text(tags, "span.kind") or "internal", KINDS),
        start_ns=checked_time(span.start_time * _NS_PER_MICROSECOND),
        end_ns=checked_time((span.start_time + span.duration) * _NS_PER_MICROSECOND),
        status_code=status,
        status_message=_text(tags, "otel.status_description"),
        events=[_event(log) for log in span.logs or []],
        links=[
            Link(*linked_ids(other.trace_id.zfill(TRACE_ID_DIGITS), other.span_id.zfill(SPAN_ID_DIGITS)))
            for other in references
            if other is not parent
        ],
        resource=_resource(span.process) if span.process else resources.get(span.process_id or "", {}),
        scope_name=_text(tags, "otel.scope.name") or _text(tags, "otel.library.name"),
        scope_version=_text(tags, "otel.scope.version") or _text(tags, "otel.library.version"),
        trace_state=_text(tags, "w3c.tracestate"),
        dropped_attributes=_count(tags, "otel.dropped_attributes_count"),
        dropped_events=_count(tags, "otel.dropped_events_count"),
        dropped_links=_count(tags, "otel.dropped_links_count"),
        attributes=tags,
    )


def _text(tags: Attributes, key: str) -> str:
    """Take out a tag that stands for one of a span's own fields."""
    return str(tags.pop(key, None) or "")


def _count(tags: Attributes, key: str) -> int:
    text = _text(tags, key)
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def _attributes(tags: list[_Tag] | None) -> Attributes:
    return {tag.key: _value(tag) for tag in tags or []}


def _value(tag: _Tag) -> Any:
    # Jaeger quotes the integers that JavaScript would round.
    if tag.type == "int64" and isinstance(tag.value, str):
        digits = tag.value.removeprefix("-")
        if digits.isdecimal() and len(digits) < 20 and abs(int(tag.value)) < 2**63:
            return int(tag.value)
    return tag.value


def _resource(process: _Process) -> Attributes:
    return _attributes(process.tags) | ({"service.name": process.service_name} if process.service_name else {})


def _event(log: _Log) -> Event:
    fields = _attributes(log.fields)
    return Event(_text(fields, "event"), checked_time(log.timestamp * _NS_PER_MICROSECOND), fields)


FORMAT = Format("Jaeger JSON", _matches, _add)
