"""Spans numbered in clock order, each with its parent's number."""

from collections.abc import Sequence
from operator import attrgetter

import msgspec


class Node(msgspec.Struct, gc=False):
    start_ns: int
    end_ns: int
    span_id: str
    line: int  # of its facts
    trace_id: str
    parent_span_id: str | None


def links(nodes: Sequence[Node]) -> str:
    """As queries/store/link_facts.sql takes them: a span's number is its place in each list."""
    in_order = sorted(nodes, key=attrgetter("start_ns", "end_ns", "span_id"))
    traces: dict[str, int] = {}
    places = {node.trace_id + node.span_id: place for place, node in enumerate(in_order)}
    parents = [places.get(node.trace_id + (node.parent_span_id or "")) for node in in_order]
    lists = {
        "lines": [node.line for node in in_order],
        "traces": [traces.setdefault(node.trace_id, len(traces)) for node in in_order],
        "parents": _without_cycles(parents),
    }
    return msgspec.json.encode(lists).decode()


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
