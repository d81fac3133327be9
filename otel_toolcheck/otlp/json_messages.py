"""OTLP JSON as typed messages, with the field names of the protobuf classes.

Clean input decodes straight into them. Anything else (unknown or snake_case keys, nulls, an invalid span) is
parsed first and then convert to them, which is several times slower.
"""

import contextlib
from decimal import Decimal
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import inspect

from otel_toolcheck.otlp.limits import MAX_NESTING, DecodeError, too_deep
from otel_toolcheck.otlp.records import Attributes
from otel_toolcheck.otlp.values import Decoded, InvalidRecordError, plain_float, plain_int, plain_text, quoted

Count = Annotated[int, msgspec.Meta(ge=0, le=2**32 - 1)]
Enum = Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31 - 1)] | str


# Unknown fields are refused here so that lenient_request reads them instead.
class Message(msgspec.Struct, rename="camel", forbid_unknown_fields=True, frozen=True, gc=False):
    pass


class AnyValue(Message, frozen=True):
    string_value: str | None = None
    int_value: int | None = None
    bool_value: bool | None = None
    double_value: float | None = None
    array_value: "ArrayValue | None" = None
    kvlist_value: "KeyValueList | None" = None
    bytes_value: str | None = None


class KeyValue(Message, frozen=True):
    key: str = ""
    value: AnyValue = AnyValue()


class ArrayValue(Message, frozen=True):
    values: tuple[AnyValue, ...] = ()


class KeyValueList(Message, frozen=True):
    values: tuple[KeyValue, ...] = ()


class Attributed(Message, frozen=True):
    attributes: tuple[KeyValue, ...] = ()
    dropped_attributes_count: Count = 0


class Scope(Attributed, frozen=True):
    name: str = ""
    version: str = ""


class Status(Message, frozen=True):
    code: Enum = 0
    message: str = ""


class Event(Attributed, frozen=True):
    name: str = ""
    time_unix_nano: int = 0


class InSpan(Attributed, frozen=True):
    trace_id: str = ""
    span_id: str = ""
    flags: Count = 0


class Link(InSpan, frozen=True):
    trace_state: str = ""


class Span(Link, frozen=True):
    parent_span_id: str = ""
    name: str = ""
    kind: Enum = 0
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    status: Status = Status()
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    dropped_events_count: Count = 0
    dropped_links_count: Count = 0


class LogRecord(InSpan, frozen=True):
    event_name: str = ""
    time_unix_nano: int = 0
    observed_time_unix_nano: int = 0
    severity_number: Enum = 0
    severity_text: str = ""
    body: AnyValue = AnyValue()


class ScopeGroup(Message, frozen=True):
    scope: Scope = Scope()
    schema_url: str = ""
    spans: tuple[Span, ...] = ()
    log_records: tuple[LogRecord, ...] = ()


class ResourceGroup(Message, frozen=True):
    resource: Attributed = Attributed()
    schema_url: str = ""
    scope_spans: tuple[ScopeGroup, ...] = ()
    scope_logs: tuple[ScopeGroup, ...] = ()


class OtlpRequest(Message, frozen=True):
    resource_spans: tuple[ResourceGroup, ...] = ()
    resource_logs: tuple[ResourceGroup, ...] = ()


# Tempo's name, and those of OTLP before 1.0.
_OTHER_NAMES = {
    "resource_spans": ["batches"],
    "scope_spans": ["instrumentationLibrarySpans", "instrumentation_library_spans"],
    "scope_logs": ["instrumentationLibraryLogs", "instrumentation_library_logs"],
    "scope": ["instrumentationLibrary", "instrumentation_library"],
    "trace_id": ["traceID"],
    "span_id": ["spanID"],
    "parent_span_id": ["parentSpanID"],
}
# A level of an attribute is up to three messages, and a request's own messages lie around them.
_MAX_MESSAGE_DEPTH = 3 * MAX_NESTING + 8
_decode = msgspec.json.Decoder(OtlpRequest, strict=False).decode


def strict_request(body: bytes | memoryview) -> OtlpRequest | None:
    """The request, if it is written as the specification says."""
    try:
        return _decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def lenient_request(document: Any, decoded: Decoded) -> OtlpRequest:
    """The request in parsed JSON. Spans and log records that do not fit are left out, and counted in `decoded`."""
    try:
        request: OtlpRequest = _message(document, OtlpRequest, "the request", decoded, 0)
    except RecursionError:
        raise too_deep() from None
    except InvalidRecordError as error:
        raise DecodeError(str(error)) from None
    return request


def lenient_attributes(pair: Any) -> Attributes:
    """One key and its typed value, from parsed JSON. Raises DecodeError."""
    return attributes((_message(pair, KeyValue, "an attribute", Decoded(), 0),))


@cache
def _fields(message: type[Message]) -> dict[str, tuple[str, inspect.Type]]:
    described = inspect.type_info(message)
    assert isinstance(described, inspect.StructType)
    return {
        key: (field.name, field.type.types[0] if isinstance(field.type, inspect.UnionType) else field.type)
        for field in described.fields
        for key in (field.name, field.encode_name, *_OTHER_NAMES.get(field.name, ()))
    }


def _message(value: Any, message: Any, place: str, decoded: Decoded, depth: int) -> Any:
    if depth > _MAX_MESSAGE_DEPTH:
        raise too_deep()
    if not isinstance(value, dict):
        raise InvalidRecordError(f"{place} should be an object, not {quoted(value)}")
    fields, convert = _fields(message), {}
    for key, item in value.items():
        if item is not None and key in fields:
            name, kind = fields[key]
            if isinstance(kind, inspect.StructType):
                convert[name] = _message(item, kind.cls, key, decoded, depth + 1)
            elif isinstance(kind, inspect.VarTupleType):
                assert isinstance(kind.item_type, inspect.StructType)
                convert[name] = _messages(item, kind.item_type.cls, key, decoded, depth + 1)
            else:
                convert[name] = _scalar(item, kind, key)
    return message(**convert)


def _messages(items: Any, message: Any, place: str, decoded: Decoded, depth: int) -> tuple[Any, ...]:
    if not isinstance(items, list):
        raise InvalidRecordError(f"{place} should be a list, not {quoted(items)}")
    convert = []
    for item in items:
        try:
            convert.append(_message({} if item is None else item, message, f"an item of {place}", decoded, depth))
        except InvalidRecordError as error:
            if message not in (Span, LogRecord):
                raise
            decoded.reject(error)
    return tuple(convert)


def _scalar(value: Any, kind: inspect.Type, place: str) -> Any:
    if isinstance(kind, inspect.StrType):
        if isinstance(value, str):
            return plain_text(value)
        raise InvalidRecordError(f"{place} should be text, not {quoted(value)}")
    if isinstance(kind, inspect.BoolType):
        if value in (True, False, "true", "false"):
            return value in (True, "true")
        raise InvalidRecordError(f"{place} should be true or false, not {quoted(value)}")
    if isinstance(value, str) and place in ("kind", "code", "severityNumber", "severity_number"):
        return value
    if type(value) in (str, int, float):
        with contextlib.suppress(ValueError, ArithmeticError):
            if not isinstance(kind, inspect.IntType):
                return float(value)
            number = Decimal(value)
            # 1e999999 would take minutes to write out.
            if number.adjusted() < 400 and number == int(number) and (kind.le is None or kind.ge <= number <= kind.le):  # type: ignore[operator]
                return int(number)
    raise InvalidRecordError(f"{place} should be a number in its range, not {quoted(value)}")


def attributes(pairs: tuple[KeyValue, ...], depth: int = 0) -> Attributes:
    if not pairs:
        return {}
    return {pair.key: pair.value.string_value or any_value(pair.value, depth) for pair in pairs}


def any_value(value: AnyValue, depth: int = 0) -> Any:
    if value.int_value is not None:
        return plain_int(value.int_value)
    if value.double_value is not None:
        return plain_float(value.double_value)
    if value.bool_value is not None:
        return value.bool_value
    if value.array_value is None and value.kvlist_value is None:
        return value.bytes_value if value.string_value is None else value.string_value
    if depth >= MAX_NESTING:
        raise too_deep()
    if value.array_value is not None:
        return [item.string_value or any_value(item, depth + 1) for item in value.array_value.values]
    return attributes(value.kvlist_value.values if value.kvlist_value else (), depth + 1)
