"""The facts of whole traces, as the temporary tables that queries/model starts from."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, Self

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.dialects import Reader
from otel_toolcheck.dialects.facts import Facts
from otel_toolcheck.dialects.values import text
from otel_toolcheck.otlp.records import Event, LogEvent, Span
from otel_toolcheck.store.rows import encode_lines, load_lines, load_rows


def _typed(**groups: str) -> dict[str, str]:
    return {name: kind for kind, listed in groups.items() for name in listed.split()}


_REQUEST = "name VARCHAR, call_id VARCHAR, args VARCHAR, args_state VARCHAR, server BOOLEAN, paused BOOLEAN"
_FACTS = _typed(
    INTEGER="""id trace parent resource numbered numbered_turn counted_llm_calls counted_tool_calls input_tokens
        output_tokens cache_read_tokens cache_write_tokens earlier_turns replayed_results""",
    BIGINT="start_ns end_ns",
    BOOLEAN="""error paused lossy dropped_labels traces_tools abandoned resumes
        transport handoff refused unfinished stops_for_tools""",
    VARCHAR="""trace_id span_id missing_parent scope kind agent intent conversation_id input output tool_set_id provider
        model response_id tool_choice system_fingerprint name call_id args args_state result error_message function""",
    JSON="labels",
) | {
    "requests": f"STRUCT({_REQUEST}, error BOOLEAN, result VARCHAR)[]",
    "answers": "STRUCT(call_id VARCHAR, name VARCHAR, error BOOLEAN, result VARCHAR, fresh BOOLEAN)[]",
}
_RESOURCES = _typed(INTEGER="resource", VARCHAR="service service_version", JSON="labels")
_DEFINITIONS = _typed(VARCHAR="tool_set_id name description fingerprint", JSON="parameters annotations")

# Every SDK adds these, and nobody selects runs by them.
_RESOURCE_NOISE = ("telemetry.", "process.")
# The settings that change what a span means.
_READING_SETTINGS = ("intent_attribute", "conversation_attribute")


class FactTables:
    """Gathered in Python, with no need of the store, and then loaded in one go."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        self._settings = [settings[key] for key in _READING_SETTINGS]
        self._reader = Reader(*self._settings)
        self._rows: list[Facts] = []
        self._lines = b""
        self._next_id = 0
        self._traces: dict[str, int] = {}
        self._resources: dict[bytes, int] = {}

    def obeys(self, settings: Mapping[str, str]) -> bool:
        return self._settings == [settings[key] for key in _READING_SETTINGS]

    def add(self, spans: Sequence[Span], logs: Sequence[LogEvent]) -> Self:
        """`spans` are distinct, and hold all that there is of each of their traces."""
        in_order = sorted(with_events(spans, logs), key=lambda s: (s.start_ns or s.end_ns, s.end_ns, s.span_id))
        places = {span.trace_id + span.span_id: place for place, span in enumerate(in_order)}
        parents = _without_cycles([places.get(span.trace_id + (span.parent_span_id or "")) for span in in_order])
        first_id, traces = self._next_id, self._traces
        resource, resource_id = None, 0
        rows = self._reader.read_all(in_order)
        for number, (span, parent, facts) in enumerate(zip(in_order, parents, rows, strict=True), first_id):
            if span.resource is not resource:
                resource = span.resource
                resource_id = self._resources.setdefault(msgspec.json.encode(resource), len(self._resources))
            facts.id = number
            facts.resource = resource_id
            facts.trace = traces.setdefault(span.trace_id, len(traces))
            facts.span_id = span.span_id
            facts.scope = span.scope_name
            facts.start_ns = span.start_ns or span.end_ns
            facts.end_ns = span.end_ns if span.end_ns > span.start_ns else span.start_ns
            facts.trace_id = span.trace_id
            if parent is None:
                facts.missing_parent = span.parent_span_id or None
            else:
                facts.parent = first_id + parent
        self._rows += rows
        self._lines += encode_lines(rows)
        self._next_id += len(rows)
        return self

    def discard(self, trace_ids: Container[str]) -> None:
        self._rows = [facts for facts in self._rows if facts.trace_id not in trace_ids]
        self._lines = encode_lines(self._rows)

    def load(self, connection: Connection) -> None:
        resources = [_resource(number, msgspec.json.decode(written)) for written, number in self._resources.items()]
        load_lines(connection, "facts", _FACTS, self._lines)
        load_rows(connection, "resources", _RESOURCES, resources)
        load_rows(connection, "definitions", _DEFINITIONS, list(chain(*self._reader.tool_sets.values())))


def _resource(number: int, attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        "resource": number,
        "service": text(attributes.get("service.name")),
        "service_version": text(attributes.get("service.version")),
        "labels": {key: value for key, value in attributes.items() if not key.startswith(_RESOURCE_NOISE)},
    }


def with_events(spans: Sequence[Span], logs: Sequence[LogEvent]) -> Sequence[Span]:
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


def _without_cycles(parents: list[int | None]) -> list[int | None]:
    """Spans that are their own ancestors would be reached from no root, and vanish from their run."""
    visited_from = [-1] * len(parents)
    # A cycle must somewhere point forward in time, which is rare.
    for start in [child for child, parent in enumerate(parents) if parent is not None and parent >= child]:
        at: int | None = start
        while at is not None and visited_from[at] < 0:
            visited_from[at] = start
            above = parents[at]
            if above is not None and visited_from[above] == start:
                parents[at] = None
            at = parents[at]
    return parents
