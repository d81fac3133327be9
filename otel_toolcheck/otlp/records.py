"""A span and a log event as every source hands them to the store.

Ids are lower-case hex. Times are nanoseconds since 1970 and fit a signed 64-bit integer. Attribute values are
plain JSON: bytes are base64 text, and a float that is not finite is "NaN", "Infinity" or "-Infinity".
"""

from typing import Any

import msgspec

Attributes = dict[str, Any]

STATUS_ERROR = 2


class Event(msgspec.Struct, omit_defaults=True, gc=False):
    name: str
    time_ns: int = 0
    attributes: Attributes = {}
    dropped_attributes: int = 0


class Link(msgspec.Struct, omit_defaults=True, gc=False):
    trace_id: str
    span_id: str
    trace_state: str = ""
    attributes: Attributes = {}
    dropped_attributes: int = 0
    flags: int = 0


class Span(msgspec.Struct, omit_defaults=True, gc=False):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str = ""
    kind: int = 0  # the wire's numbering: 1 is internal
    start_ns: int = 0
    end_ns: int = 0
    status_code: int = 0
    status_message: str = ""
    attributes: Attributes = {}
    events: list[Event] = []
    links: list[Link] = []
    resource: Attributes = {}
    resource_schema_url: str = ""
    scope_name: str = ""
    scope_version: str = ""
    scope_attributes: Attributes = {}
    scope_schema_url: str = ""
    trace_state: str = ""
    flags: int = 0
    dropped_attributes: int = 0
    dropped_events: int = 0
    dropped_links: int = 0


class LogEvent(msgspec.Struct, omit_defaults=True, gc=False):
    """A GenAI log record. It is read as one more event of the span that it names."""

    trace_id: str
    span_id: str
    name: str
    time_ns: int = 0  # the observed time, where the record has no other
    body: Any = None
    attributes: Attributes = {}
