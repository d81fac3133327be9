"""The facts of whole traces, as the temporary tables that queries/model starts from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.dialects import Reader
from otel_toolcheck.dialects.values import text
from otel_toolcheck.otlp.records import Event, LogEvent, Span
from otel_toolcheck.store.rows import load_lines


def _typed(**groups: str) -> dict[str, str]:
    return {name: kind for kind, listed in groups.items() for name in listed.split()}


_REQUEST = "name VARCHAR, call_id VARCHAR, args VARCHAR, args_state VARCHAR, server BOOLEAN, paused BOOLEAN"
_FACTS = _typed(
    INTEGER="""id trace parent resource numbered numbered_turn counted_llm_calls counted_tool_calls input_tokens
        output_tokens cache_read_tokens cache_write_tokens earlier_turns""",
    BIGINT="start_ns end_ns",
    BOOLEAN="error paused lossy traces_tools abandoned resumes transport handoff",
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


class FactLines(NamedTuple):
    """JSON lines, which are small to hold and quick to pass between processes."""

    facts: bytes
    resources: bytes
    definitions: bytes


def read_facts(spans: Sequence[Span], logs: Sequence[LogEvent], settings: Mapping[str, str]) -> FactLines:
    """`spans` are distinct, and hold all that the store has of each of their traces."""
    reader = Reader(settings["intent_attribute"], settings["conversation_attribute"])
    in_order = sorted(_with_events(spans, logs), key=attrgetter("start_ns", "end_ns", "span_id"))
    ids = {(span.trace_id, span.span_id): number for number, span in enumerate(in_order)}
    parents = _without_cycles([ids.get((span.trace_id, span.parent_span_id or "")) for span in in_order])
    traces: dict[str, int] = {}
    resources: dict[bytes, int] = {}
    last_resource, resource_id = None, 0
    encoder = msgspec.json.Encoder()
    rows = []
    for number, (span, parent) in enumerate(zip(in_order, parents, strict=True)):
        facts = reader.read(span)
        if span.resource != last_resource:
            last_resource = span.resource
            resource_id = resources.setdefault(encoder.encode(last_resource), len(resources))
        facts.id, facts.parent, facts.resource = number, parent, resource_id
        facts.trace = traces.setdefault(span.trace_id, len(traces))
        facts.trace_id, facts.span_id, facts.scope = span.trace_id, span.span_id, span.scope_name
        facts.start_ns, facts.end_ns = span.start_ns, max(span.start_ns, span.end_ns)
        if parent is None:
            facts.missing_parent = span.parent_span_id or None
        rows.append(facts)
    return FactLines(
        encoder.encode_lines(rows),
        encoder.encode_lines(
            [_resource(number, msgspec.json.decode(written)) for written, number in resources.items()]
        ),
        encoder.encode_lines([definition for listed in reader.tool_sets.values() for definition in listed]),
    )


def load_facts(connection: Connection, lines: FactLines) -> None:
    load_lines(connection, "facts", _FACTS, lines.facts)
    load_lines(connection, "resources", _RESOURCES, lines.resources)
    load_lines(connection, "definitions", _DEFINITIONS, lines.definitions)


def _resource(number: int, attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        "resource": number,
        "service": text(attributes.get("service.name")),
        "service_version": text(attributes.get("service.version")),
        "labels": {key: value for key, value in attributes.items() if not key.startswith(_RESOURCE_NOISE)},
    }


def _with_events(spans: Sequence[Span], logs: Sequence[LogEvent]) -> Sequence[Span]:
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
