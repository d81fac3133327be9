"""One span as a flat JSON object, in any spelling.

That is what frameworks dump, and what Phoenix, MLflow, ClickHouse, CloudWatch and Zipkin give back.
"""

import contextlib
import re
from itertools import zip_longest
from typing import Any

from otel_toolcheck import names
from otel_toolcheck.dialects import platforms
from otel_toolcheck.messages.values import UNREADABLE, integer, parsed
from otel_toolcheck.otlp.limits import DecodeError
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
    plain,
)
from otel_toolcheck.sources import phoenix_attributes
from otel_toolcheck.sources.formats import Format, log_dump
from otel_toolcheck.sources.spellings import (
    Fields,
    attributes_of,
    decoded_text,
    duration_ns,
    field,
    fields_of,
    flattened,
    identified,
    number_of,
    otel_id,
    time_ns,
    unit_of,
    words,
)

# A field's names, as spellings.fields_of gives them.
_CONTEXT = ("context", "spancontext")
_TRACE = ("contexttraceid", "traceid")
_SPAN = ("contextspanid", "spanid", "id")
_PARENT = ("parentspanid", "parentid", "parent", "parentspancontext", "parentcontext")
_NAME = ("name", "spanname", "operationname")
_START = (
    "starttimeunixnano",
    "starttimens",
    "starttime",
    "startns",
    "starttimestamp",
    "startedat",
    "start",
    "timestamp",
)
_END = ("endtimeunixnano", "endtimens", "endtime", "endns", "endtimestamp", "endedat", "end")
_DURATIONS = {"durationnano": 1, "durationns": 1, "durationus": 1000, "durationms": 10**6, "duration": None}
_ATTRIBUTES = ("attributes", "spanattributes", "tags")
_SCOPE = ("scope", "instrumentationscope", "instrumentationlibrary", "instrumentationinfo")
_CHILDREN = ("childspans", "children")
_SDK_LIMIT = 128  # attributes on a span, by default
_ADDED = {names.ORIGINAL_TRACE_ID, names.ORIGINAL_SPAN_ID}
# The console exporter prints the trace state as Python shows it: ['{key=a, value=b}'].
_TRACE_STATE_ENTRY = re.compile(r"\{key=([^,{}]*), value=([^,{}]*)\}")


def _with_context(record: Any) -> Fields:
    fields = fields_of(record)
    return fields | fields_of(decoded_text(field(fields, *_CONTEXT)))


def _matches(document: Any) -> bool:
    keys = _with_context(document).keys()
    # A score or a log line may have ids, a name and a time too.
    wanted = (_TRACE, _SPAN, _NAME, _START, (*_END, *_DURATIONS, *_ATTRIBUTES[:2]))
    return not any(keys.isdisjoint(spellings) for spellings in wanted) and "spans" not in keys


def add_span(document: Any, decoded: Decoded) -> None:
    """The span, and those that are nested in it."""
    waiting: list[tuple[Any, Fields]] = [(document, {})]
    while waiting:
        record, inherited = waiting.pop()
        fields = inherited | _with_context(record)
        try:
            if not isinstance(record, dict):
                raise InvalidRecordError("a span is not an object")
            decoded.spans.append(_span(record, fields, decoded.logs))
        except DecodeError as error:
            decoded.reject(error)
        if isinstance(children := field(fields, *_CHILDREN), list):
            ids = {"traceid": field(fields, *_TRACE), "parentcontext": field(fields, *_SPAN)}
            waiting += [(child, ids) for child in reversed(children) if isinstance(child, dict)]


def _span(record: dict[str, Any], fields: Fields, logs: list[LogEvent]) -> Span:
    parent = decoded_text(field(fields, *_PARENT))
    parent_id = field(fields_of(parent), "spanid", "id") if isinstance(parent, dict) else parent
    span = identified(field(fields, *_TRACE), field(fields, *_SPAN), parent_id)
    span.name = words(field(fields, *_NAME))
    span.kind = _enum(field(fields, "kind", "spankind"), KINDS)
    span.start_ns, span.end_ns = _times(fields)
    span.attributes |= _attributes(record, fields)
    _read_status(fields, span)
    _read_origin(fields, span)
    for event in _listed(fields, "events", ("name", "timestamp", "attributes")):
        if "body" in event:
            logs += log_dump.events_of(event, span.trace_id, span.span_id)
        else:
            span.events.append(_event(event))
    span.links = [*map(_link, _listed(fields, "links", ("traceid", "spanid", "tracestate", "attributes")))]
    span.trace_state = _trace_state(fields)
    span.dropped_attributes = _dropped(fields, "attributes")
    span.dropped_events, span.dropped_links = _dropped(fields, "events"), _dropped(fields, "links")
    if session := words(fields.get("sessionid")):
        span.attributes.setdefault("session.id", session)
    if "contextspanid" in fields or ("context" in fields and "spankind" in fields):
        phoenix_attributes.restore(span, words(fields.get("spankind")))
    # Most dumps do not say that attributes were dropped. A span that is exactly full has almost surely lost some.
    if len(span.attributes.keys() - _ADDED) == _SDK_LIMIT and "droppedattributescount" not in fields:
        span.dropped_attributes = span.dropped_attributes or 1
    return span


def _times(fields: Fields) -> tuple[int, int]:
    written = field(fields, *_START)
    start = time_ns(written)
    if (end := field(fields, *_END)) is not None:
        return start, time_ns(end)
    for key, unit in _DURATIONS.items():
        if (duration := field(fields, key)) is not None:
            # With no unit in its name, it has that of the start. ClickHouse's is in nanoseconds.
            number = None if "spanname" in fields else number_of(written)
            return start, checked_time(start + duration_ns(duration, unit or (unit_of(number) if number else 1)))
    return start, start


def _attributes(record: dict[str, Any], fields: Fields) -> Attributes:
    written = field(fields, *_ATTRIBUTES)
    is_labels = written is fields.get("tags") and isinstance(written, list) and all(type(t) is str for t in written)
    attributes = {} if is_labels else attributes_of(written)
    if not any("." in key for key in attributes):
        attributes = dict(flattened(attributes))
    # A data frame has a column for each.
    if columns := {key: value for key, value in record.items() if key.startswith("attributes.") and value != ""}:
        cells = {
            key.removeprefix("attributes."): decoded_text(value) if key.startswith("attributes.llm.") else value
            for key, value in columns.items()
        }
        attributes |= flattened(plain(cells, -1))
    if words(attributes.get(platforms.MLFLOW.kind)).startswith('"'):  # MLflow writes every value as JSON
        for key, value in attributes.items():
            if isinstance(value, str) and not value.startswith(("{", "[")) and parsed(value) is not UNREADABLE:
                attributes[key] = plain(parsed(value))
    return attributes


def _read_status(fields: Fields, span: Span) -> None:
    status = decoded_text(fields.get("status"))
    details = fields_of(status)
    code = field(details, "code", "statuscode") if isinstance(status, dict) else field(fields, "statuscode", "status")
    span.status_code = _enum("error" if words(code).lower() in ("failed", "failure") else code, STATUSES)
    said = field(details, "message", "description") or field(fields, "statusmessage", "statusdescription")
    span.status_message = words(said)
    if code is None and "tags" in fields and "error" in span.attributes:  # Zipkin's
        span.status_code, span.status_message = STATUSES.index("error"), words(span.attributes["error"])


def _read_origin(fields: Fields, span: Span) -> None:
    resource = decoded_text(field(fields, "resource", "resourceattributes"))
    details = fields_of(resource)
    span.resource_schema_url = words(details.get("schemaurl"))
    if "attributes" in details or isinstance(resource, str):
        resource = details.get("attributes")
    span.resource = dict(flattened(attributes_of(resource)))
    if service := words(field(fields | fields_of(fields.get("localendpoint")), "servicename", "service")):
        span.resource.setdefault("service.name", service)
    scope = decoded_text(field(fields, *_SCOPE))
    span.scope_name = words(fields_of(scope).get("name") or fields.get("scopename") or scope)
    span.scope_version = words(fields_of(scope).get("version") or fields.get("scopeversion"))


def _listed(fields: Fields, name: str, columns: tuple[str, ...]) -> list[Fields]:
    """A span's events or links: a list of objects or, from ClickHouse, a list for each of their fields."""
    listed = decoded_text(field(fields, name, f"span{name}"))
    if isinstance(listed, list):
        return [_with_context(item) for item in listed if isinstance(item, dict)]
    lists = [found if isinstance(found := decoded_text(fields.get(name + key)), list) else [] for key in columns]
    return [dict(zip(columns, row, strict=True)) for row in zip_longest(*lists)]


def _event(fields: Fields) -> Event:
    event = Event(words(field(fields, "name", "eventname")), attributes=attributes_of(fields.get("attributes")))
    with contextlib.suppress(InvalidRecordError):  # as in OTLP, an event's time never costs its span
        event.time_ns = time_ns(field(fields, "timeunixnano", "timestamp", "time"))
    return event


def _link(fields: Fields) -> Link:
    trace_id = otel_id(fields.get("traceid"), TRACE_ID_DIGITS)[0] or "0" * TRACE_ID_DIGITS
    span_id = otel_id(fields.get("spanid"), SPAN_ID_DIGITS)[0] or "0" * SPAN_ID_DIGITS
    return Link(trace_id, span_id, _trace_state(fields), attributes_of(fields.get("attributes")))


def _trace_state(fields: Fields) -> str:
    state = words(fields.get("tracestate"))
    return ",".join(map("=".join, _TRACE_STATE_ENTRY.findall(state))) if state.startswith("[") else state


def _dropped(fields: Fields, what: str) -> int:
    return integer(field(fields, f"dropped{what}count", f"dropped{what}")) or 0


def _enum(written: Any, values: tuple[str, ...]) -> int:
    return enum_number(words(written), values)


FORMAT = Format("span dump", _matches, add_span, wrapped=True)
