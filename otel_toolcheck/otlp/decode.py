"""OTLP requests, in protobuf or JSON, as records that are safe to store whatever the input was."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from otel_toolcheck.otlp import json_messages, proto_messages
from otel_toolcheck.otlp.limits import (
    MAX_BODY_PARTS,
    MAX_RECORD_PARTS,
    MAX_REPEATED_BYTES,
    MAX_TIME_NS,
    MIB,
    DecodeError,
    TooLargeError,
)
from otel_toolcheck.otlp.parts import check_json_parts
from otel_toolcheck.otlp.records import Attributes, Event, Link, LogEvent, Span
from otel_toolcheck.otlp.values import (
    KINDS,
    SPAN_ID_DIGITS,
    STATUSES,
    TRACE_ID_DIGITS,
    Decoded,
    InvalidRecordError,
    checked_time,
    enum_number,
    optional_id,
    parse_json,
    required_id,
)

__all__ = ["DecodeError", "Decoded", "Encoding", "TooLargeError", "decode_logs", "decode_traces"]

Encoding = Literal["protobuf", "json"]
_ReadAttributes = Callable[[Any], Attributes]

# Both encodings' messages have the same field names, so one walk serves them. These modules read their values.
_VALUES: dict[Encoding, Any] = {"protobuf": proto_messages, "json": json_messages}


def decode_traces(body: bytes, encoding: Encoding, max_parts: int = MAX_BODY_PARTS) -> Decoded:
    """Invalid spans are counted as rejected. Raises DecodeError if the request as a whole cannot be read."""
    decoded = Decoded()
    _add_spans(_request(body, encoding, max_parts, decoded, logs=False), _VALUES[encoding].attributes, decoded)
    return decoded


def decode_logs(body: bytes, encoding: Encoding, max_parts: int = MAX_BODY_PARTS) -> Decoded:
    """As decode_traces. It keeps the GenAI events that name a span, and counts other records as ignored."""
    decoded = Decoded()
    _add_logs(_request(body, encoding, max_parts, decoded, logs=True), _VALUES[encoding], decoded)
    return decoded


def add_json_request(request: json_messages.OtlpRequest, decoded: Decoded) -> None:
    """For files, where nothing says beforehand whether a request holds spans or logs."""
    decoded.size += _add_spans(request, json_messages.attributes, decoded)
    if request.resource_logs:
        _add_logs(request, json_messages, decoded)


def decode_protobuf_spans(body: bytes) -> Decoded:
    """As decode_traces, for files: with their limit, and with the least size that the spans take up."""
    decoded = Decoded()
    request = proto_messages.parse(body, MAX_RECORD_PARTS, logs=False)
    decoded.size = _add_spans(request, proto_messages.attributes, decoded)
    return decoded


def _request(body: bytes, encoding: Encoding, max_parts: int, decoded: Decoded, *, logs: bool) -> Any:
    if encoding == "protobuf":
        return proto_messages.parse(body, max_parts, logs=logs)
    check_json_parts(body, max_parts)
    return json_messages.strict_request(body or b"{}") or json_messages.lenient_request(parse_json(body), decoded)


def _add_spans(request: Any, attributes: _ReadAttributes, decoded: Decoded) -> int:
    """Returns the bytes of the resources and scopes, counted once for each span."""
    repeated = 0
    for resource_group in request.resource_spans:
        resource = attributes(resource_group.resource.attributes)
        resource_bytes = len(msgspec.json.encode((resource, resource_group.schema_url)))
        for group in resource_group.scope_spans:
            scope = group.scope
            scope_fields = (scope.name, scope.version, attributes(scope.attributes), group.schema_url)
            repeated += (resource_bytes + len(msgspec.json.encode(scope_fields))) * len(group.spans)
            check_repetition(repeated)
            _add_group(group.spans[:], attributes, (resource, resource_group.schema_url, *scope_fields), decoded)
    return repeated


def check_repetition(repeated_bytes: int) -> None:
    if repeated_bytes > MAX_REPEATED_BYTES:
        raise DecodeError(
            f"the resources and scopes, counted once for each span, pass the limit of {MAX_REPEATED_BYTES // MIB} MiB"
        )


def _add_group(spans: Any, attributes: _ReadAttributes, origin: tuple[Any, ...], decoded: Decoded) -> None:
    """The hot loop: a trace's spans mostly lie together and share a parent, so the last ids are remembered."""
    resource, resource_url, scope_name, scope_version, scope_attributes, scope_url = origin
    keep = decoded.spans.append
    written_trace = written_parent = parent_id = None
    trace_id = ""
    for span in spans:
        try:
            if (written := span.trace_id) != written_trace:
                trace_id, written_trace = required_id(written, TRACE_ID_DIGITS, "trace id"), written
            if (written := span.parent_span_id) != written_parent:
                parent_id, written_parent = optional_id(written, SPAN_ID_DIGITS, "parent span id"), written
            start, end, status = span.start_time_unix_nano, span.end_time_unix_nano, span.status
            kind, code, events, links = span.kind, status.code, span.events, span.links
            keep(
                Span(
                    trace_id,
                    required_id(span.span_id, SPAN_ID_DIGITS, "span id"),
                    parent_id,
                    span.name,
                    kind if type(kind) is int else enum_number(kind, KINDS),
                    start if 0 <= start <= MAX_TIME_NS else checked_time(start),
                    end if 0 <= end <= MAX_TIME_NS else checked_time(end),
                    code if type(code) is int else enum_number(code, STATUSES),
                    status.message,
                    attributes(span.attributes),
                    [_event(event, attributes) for event in events] if events else [],
                    [_link(link, attributes) for link in links] if links else [],
                    resource,
                    resource_url,
                    scope_name,
                    scope_version,
                    scope_attributes,
                    scope_url,
                    span.trace_state,
                    span.flags,
                    span.dropped_attributes_count,
                    span.dropped_events_count,
                    span.dropped_links_count,
                )
            )
        except InvalidRecordError as error:
            decoded.reject(error)


def _event(event: Any, attributes: _ReadAttributes) -> Event:
    time = event.time_unix_nano if 0 <= event.time_unix_nano <= MAX_TIME_NS else 0
    return Event(event.name, time, attributes(event.attributes), event.dropped_attributes_count)


def _link(link: Any, attributes: _ReadAttributes) -> Link:
    trace_id, span_id = linked_ids(link.trace_id, link.span_id)
    return Link(
        trace_id, span_id, link.trace_state, attributes(link.attributes), link.dropped_attributes_count, link.flags
    )


def linked_ids(trace_id: str | bytes, span_id: str | bytes) -> tuple[str, str]:
    """A link may point at nothing and still carry attributes, so it never costs the span that has it."""
    try:
        return required_id(trace_id, TRACE_ID_DIGITS, "trace id"), required_id(span_id, SPAN_ID_DIGITS, "span id")
    except InvalidRecordError:
        return "0" * TRACE_ID_DIGITS, "0" * SPAN_ID_DIGITS


def _add_logs(request: Any, values: Any, decoded: Decoded) -> None:
    for resource_group in request.resource_logs:
        for group in resource_group.scope_logs:
            for record in group.log_records:
                attributes = values.attributes(record.attributes)
                name = genai_event_name(record.event_name, attributes)
                time = record.time_unix_nano or record.observed_time_unix_nano
                body = values.any_value(record.body) if name else None
                add_log(decoded, LogEvent(record.trace_id, record.span_id, name, time, body, attributes))


def genai_event_name(event_name: object, attributes: Attributes) -> str:
    """The name of a GenAI event, or "" for any other log record."""
    name = event_name or attributes.get("event.name")
    return name if isinstance(name, str) and name.startswith("gen_ai.") else ""


def add_log(decoded: Decoded, event: LogEvent) -> None:
    """Keep, ignore or reject an event whose ids and time are still as they were written."""
    try:
        trace_id = event.name and optional_id(event.trace_id, TRACE_ID_DIGITS, "trace id")
        span_id = event.name and optional_id(event.span_id, SPAN_ID_DIGITS, "span id")
        if trace_id and span_id:
            event.trace_id, event.span_id, event.time_ns = trace_id, span_id, checked_time(event.time_ns)
            decoded.logs.append(event)
        else:
            decoded.ignored += 1
    except InvalidRecordError as error:
        decoded.reject(error)
