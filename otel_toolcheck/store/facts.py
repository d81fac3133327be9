"""What the dialects make of spans, on its way into the tables `span_facts`, `resources` and `tool_definitions`."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import chain
from operator import attrgetter
from typing import Any, Self

import msgspec
from duckdb import DuckDBPyConnection as Connection
from msgspec import inspect

from otel_toolcheck.dialects import Reader
from otel_toolcheck.dialects.abridge import SMALL_BYTES, abridge
from otel_toolcheck.dialects.definitions import Definition
from otel_toolcheck.dialects.facts import Facts
from otel_toolcheck.dialects.remedies import LANGUAGE
from otel_toolcheck.messages.values import text
from otel_toolcheck.otlp.records import Event, LogEvent, Span
from otel_toolcheck.sql import query
from otel_toolcheck.store.lines import Lines, has_line_over
from otel_toolcheck.store.rows import encode_lines, with_lines

_SQL_TYPES = {inspect.BoolType: "BOOLEAN", inspect.IntType: "BIGINT", inspect.StrType: "VARCHAR"}


def _columns(struct: inspect.Type) -> dict[str, str]:
    assert isinstance(struct, inspect.StructType)
    return {field.name: _sql_type(field.type) for field in struct.fields}


def _sql_type(kind: inspect.Type) -> str:
    match kind:
        case inspect.UnionType():  # a type or None
            return _sql_type(kind.types[0])
        case inspect.ListType():
            return f"{_sql_type(kind.item_type)}[]"
        case inspect.StructType():
            return "STRUCT({})".format(", ".join(f'"{name}" {column}' for name, column in _columns(kind).items()))
        case inspect.LiteralType():
            return "VARCHAR"
    return _SQL_TYPES.get(type(kind), "JSON")


_FACTS = _columns(inspect.type_info(Facts))
_DEFINITIONS = _columns(inspect.type_info(Definition))
_RESOURCES = {"resource": "BIGINT", "service": "VARCHAR", "service_version": "VARCHAR", "labels": "JSON"}

# Every SDK adds these, and nobody selects runs by them.
_RESOURCE_NOISE = ("telemetry.", "process.")
# The settings that change what a span means.
_READING_SETTINGS = ("intent_attribute", "conversation_attribute")


def create_table(connection: Connection) -> None:
    """Make `span_facts` anew: a row for each span, so that refreshing a trace needs none of its raw attributes."""
    columns = ", ".join(f'"{name}" {kind}' for name, kind in _FACTS.items())
    connection.execute(f"CREATE OR REPLACE TABLE span_facts ({columns}, size INTEGER, landed_at TIMESTAMP)")


def reader_for(settings: Mapping[str, str]) -> Reader:
    return Reader(*(settings[key] for key in _READING_SETTINGS))


class NewFacts:
    """The facts of new spans. They are read without the store, and then inserted at once."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        self._settings = [settings[key] for key in _READING_SETTINGS]
        self._reader = reader_for(settings)
        self._resources: dict[int, dict[str, Any]] = {}
        self.lines = Lines()  # one for each span, in their order

    def was_read_with(self, settings: Mapping[str, str]) -> bool:
        return self._settings == [settings[key] for key in _READING_SETTINGS]

    def read(self, spans: Sequence[Span], logs: Sequence[LogEvent] = ()) -> Self:
        """Add the facts of these spans. `logs` must hold all of their log events."""
        rows = self._reader.read_all(with_events(spans, logs))
        resource, resource_id = None, 0
        for span, facts in zip(spans, rows, strict=True):
            if span.resource is not resource and span.resource != resource:
                resource = span.resource
                resource_id = self._note_resource(resource)
            facts.resource = resource_id
            facts.trace_id = span.trace_id
            facts.span_id = span.span_id
            facts.parent_span_id = span.parent_span_id or None
            facts.scope = span.scope_name
            facts.start_ns = span.start_ns or span.end_ns
            facts.end_ns = span.end_ns if span.end_ns > span.start_ns else span.start_ns
        lines = encode_lines(rows)
        if has_line_over(lines, SMALL_BYTES):
            for facts in rows:
                abridge(facts)
            lines = encode_lines(rows)
        self.lines.add(lines)
        return self

    def insert(self, connection: Connection, landed_at: datetime) -> None:
        if self.lines.size:
            with_lines(connection, query("store/insert_facts"), _FACTS, self.lines, {"landed_at": landed_at})
        definitions = list(chain(*self._reader.tool_sets.values()))
        _insert_missing(connection, "tool_definitions", "tool_set_id", _DEFINITIONS, definitions)
        _insert_missing(connection, "resources", "resource", _RESOURCES, list(self._resources.values()))

    def _note_resource(self, attributes: dict[str, Any]) -> int:
        labels = {key: value for key, value in attributes.items() if not key.startswith(_RESOURCE_NOISE)}
        if (language := attributes.get(LANGUAGE, "python")) != "python":  # remedies for those differ
            labels[LANGUAGE] = language
        number = int.from_bytes(hashlib.blake2b(msgspec.json.encode(labels), digest_size=8).digest()) >> 1
        self._resources[number] = {
            "resource": number,
            "service": text(attributes.get("service.name")),
            "service_version": text(attributes.get("service.version")),
            "labels": labels,
        }
        return number


def _insert_missing(connection: Connection, table: str, key: str, columns: dict[str, str], rows: list[Any]) -> None:
    if rows:
        insert = f"INSERT INTO {table} BY NAME FROM incoming ANTI JOIN {table} USING ({key})"
        with_lines(connection, insert, columns, Lines(encode_lines(rows)), {})


def with_events(spans: Sequence[Span], logs: Sequence[LogEvent]) -> Sequence[Span]:
    """The spans, each with its log events added to its span events."""
    if not logs:
        return spans
    events = defaultdict(list)
    for log in sorted(logs, key=attrgetter("time_ns")):
        body = log.body if isinstance(log.body, dict) else {}
        events[log.trace_id, log.span_id].append(Event(log.name, log.time_ns, log.attributes | body))
    return [
        msgspec.structs.replace(span, events=span.events + more)
        if (more := events.get((span.trace_id, span.span_id)))
        else span
        for span in spans
    ]
