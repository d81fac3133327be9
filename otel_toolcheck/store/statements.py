"""Telling whether SQL that a user wrote only reads."""

import json
from collections.abc import Iterator
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.store.rows import scalar

_QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
# These run SQL that is given as a value, or write a file of their own.
_INDIRECT = {"query", "json_execute_serialized_sql", "enable_logging", "enable_profiling"}


def select_nodes(connection: Connection, text: str) -> list[dict[str, Any]] | None:
    """Every node of the parsed statement, or None unless it is one SELECT all the way down.

    DuckDB calls a statement a SELECT even when its WITH clause holds an INSERT or a COPY.
    """
    parsed = json.loads(scalar(connection, "SELECT json_serialize_sql($text)", {"text": text}))
    if parsed["error"] or len(parsed["statements"]) != 1:
        return None
    nodes = list(nodes_in(parsed["statements"]))
    for node in nodes:
        if "cte_map" in node and node.get("type") not in _QUERY_NODES:
            return None
        if node.get("function_name", "").lower() in _INDIRECT:
            return None
    return nodes


def nodes_in(value: Any, skip: str = "") -> Iterator[dict[str, Any]]:
    """Every node of a syntax tree, less those under the key `skip`."""
    if isinstance(value, dict):
        yield value
        value = [inner for key, inner in value.items() if key != skip]
    if isinstance(value, list):
        for inner in value:
            yield from nodes_in(inner, skip)
