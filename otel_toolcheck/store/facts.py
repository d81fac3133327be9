"""The facts of whole traces, as the temporary tables that queries/model starts from."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, Self

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.dialects import Reader
from otel_toolcheck.dialects.values import text
from otel_toolcheck.otlp.records import Event, LogEvent, Span
from otel_toolcheck.sql import query
from otel_toolcheck.store.lines import Lines
from otel_toolcheck.store.links import Node, links
from otel_toolcheck.store.rows import encode_lines, load_rows, with_lines


def _typed(**groups: str) -> dict[str, str]:
    return {name: kind for kind, listed in groups.items() for name in listed.split()}


_REQUEST = "name VARCHAR, call_id VARCHAR, args VARCHAR, args_state VARCHAR, server BOOLEAN, paused BOOLEAN"
_FACTS = _typed(
    INTEGER="""line resource numbered numbered_turn counted_llm_calls counted_tool_calls input_tokens
        output_tokens cache_read_tokens cache_write_tokens earlier_turns replayed_results""",
    BIGINT="start_ns end_ns",
    BOOLEAN="""error paused lossy dropped_labels traces_tools abandoned resumes
        transport handoff refused unfinished stops_for_tools""",
    VARCHAR="""trace_id span_id parent_span_id scope kind agent intent conversation_id input output tool_set_id provider
        model response_id tool_choice system_fingerprint name call_id args args_state result error_message function
        tools_fingerprint""",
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
        self._lines = Lines()
        self._lines_read = 0
        self._nodes: list[Node] = []
        self._links: str | None = None
        self._resources: dict[bytes, int] = {}

    def obeys(self, settings: Mapping[str, str]) -> bool:
        return self._settings == [settings[key] for key in _READING_SETTINGS]

    def read(self, spans: Sequence[Span], logs: Sequence[LogEvent] = ()) -> Self:
        """`spans` are new to these tables, and `logs` are all that there are of them."""
        rows = self._reader.read_all(with_events(spans, logs))
        resource, resource_id, note = None, 0, self._nodes.append
        for line, (span, facts) in enumerate(zip(spans, rows, strict=True), self._lines_read):
            if span.resource is not resource:
                resource = span.resource
                resource_id = self._resources.setdefault(msgspec.json.encode(resource), len(self._resources))
            facts.line = line
            facts.resource = resource_id
            facts.trace_id = span.trace_id
            facts.span_id = span.span_id
            facts.parent_span_id = span.parent_span_id or None
            facts.scope = span.scope_name
            facts.start_ns = span.start_ns or span.end_ns
            facts.end_ns = span.end_ns if span.end_ns > span.start_ns else span.start_ns
            note(Node(facts.start_ns, span.end_ns, span.span_id, line, span.trace_id, facts.parent_span_id))
        self._lines.add(encode_lines(rows))
        self._lines_read += len(rows)
        self._links = None
        return self

    def discard(self, trace_ids: Container[str]) -> None:
        self._nodes = [node for node in self._nodes if node.trace_id not in trace_ids]
        self._links = None

    def link(self) -> str:
        """All that there is of each trace must have been read."""
        self._links = self._links or links(self._nodes)
        return self._links

    def load(self, connection: Connection) -> None:
        resources = [_resource(number, msgspec.json.decode(written)) for written, number in self._resources.items()]
        with_lines(connection, query("store/link_facts"), _FACTS, self._lines, {"links": self.link()})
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
