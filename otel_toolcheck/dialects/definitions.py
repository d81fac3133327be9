"""The tools that a model call offered."""

from collections.abc import Iterator
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import msgspec

from otel_toolcheck.dialects.facts import Facts
from otel_toolcheck.dialects.values import canonical, fingerprint, first, mapping, sequence, text

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")
_GEMINI_TYPES = ("OBJECT", "STRING", "NUMBER", "INTEGER", "BOOLEAN", "ARRAY")


class Definition(msgspec.Struct, gc=False):
    tool_set_id: str
    name: str
    description: str | None
    parameters: Any
    annotations: Any
    fingerprint: str


# Where the sets read so far are gathered. Most calls offer the same few, so facts carry only an id.
tool_sets: ContextVar[dict[str, list[Definition]]] = ContextVar("tool_sets")


def read_tool_set(offered: Any, facts: Facts) -> None:
    if offered is None or facts.tool_set_id is not None:
        return
    if found := _tool_set(offered if isinstance(offered, str) else canonical(offered)):
        facts.tool_set_id = found[0]
        tool_sets.get()[found[0]] = found[1]


@lru_cache(maxsize=256)
def _tool_set(written: str) -> tuple[str, list[Definition]] | None:
    listed = sequence(written)
    if listed is None:
        return None
    described = {}
    for tool in _flattened(listed):
        name = text(first(tool, "name", "title", "type"))
        if name is None:  # half a list would make offered tools look invented
            return None
        schema = mapping(first(tool, *_SCHEMA_KEYS))
        schema = mapping(schema.get("json")) or schema
        annotations = mapping(tool.get("annotations"))
        described[name] = (name, text(tool.get("description")), _standard(schema) or None, annotations or None)
    parts = [described[name] for name in sorted(described)]
    set_id = fingerprint(canonical(parts))
    return set_id, [Definition(set_id, *part, fingerprint(canonical(part))) for part in parts]


def _flattened(listed: list[Any]) -> Iterator[dict[str, Any]]:
    for item in listed:
        tool = mapping(item)
        if not tool:
            yield {"name": item} if isinstance(item, str) and not item.startswith("{") else {}
        elif isinstance(members := first(tool, "function_declarations", "functionDeclarations", "tools"), list):
            yield from _flattened(members)
        else:
            yield mapping(first(tool, "function", "custom", "toolSpec")) or tool


def _standard(schema: Any) -> Any:
    """Gemini writes its types in capitals."""
    if isinstance(schema, list):
        return [_standard(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value.lower() if key == "type" and value in _GEMINI_TYPES else _standard(value)
        for key, value in schema.items()
    }
