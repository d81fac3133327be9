"""The tools that a model call offered."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from otel_toolcheck.dialects.facts import Facts
from otel_toolcheck.dialects.flattened import unflatten
from otel_toolcheck.dialects.memory import memory
from otel_toolcheck.messages.reading import qualified
from otel_toolcheck.messages.values import canonical, fingerprint, first, mapping, sequence, text

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")
_GEMINI_TYPES = ("OBJECT", "STRING", "NUMBER", "INTEGER", "BOOLEAN", "ARRAY")


class Definition(msgspec.Struct, gc=False):
    tool_set_id: str
    name: str
    description: str | None
    parameters: Any
    annotations: Any
    fingerprint: str


def read_tool_set(offered: Any, facts: Facts) -> None:
    if offered is not None and facts.tool_set_id is None:
        written = offered if isinstance(offered, str) else canonical(offered)
        facts.tool_set_id = _cached_id(written, lambda: written)


def read_flattened_tool_set(
    attributes: dict[str, Any], prefix: str, facts: Facts, convert: Callable[[Any], Any] = lambda item: item
) -> None:
    """From keys such as prefix.0.name. `convert` takes a definition out of an item."""
    offered = {key: value for key, value in attributes.items() if prefix in key}

    def written() -> str:
        items = unflatten(offered, prefix)
        return canonical(items and list(map(convert, items)))

    if offered and facts.tool_set_id is None:
        facts.tool_set_id = _cached_id(msgspec.json.encode((prefix, offered)), written)


def _cached_id(key: str | bytes, written: Callable[[], str]) -> str | None:
    """The id of a set of tools, whose JSON is made and read only if `key` is new."""
    known = memory.get()
    set_id = known.tool_set_ids.get(key)
    if set_id is None:
        set_id = ""
        if found := _tool_set(written()):
            set_id, known.tool_sets[found[0]], known.namespaced[found[0]] = found
        known.tool_set_ids.put(key, set_id, len(key))
    return set_id or None


def _tool_set(written: str) -> tuple[str, list[Definition], dict[str, str]] | None:
    """Its id, its definitions, and the full names of the namespaced tools whose short names are unique."""
    listed = sequence(written)
    if listed is None:
        return None
    described = {}
    full_names: dict[str, list[str]] = {}
    for tool in _flattened(listed):
        name = text(first(tool, "name", "title", "type"))
        if name is None:  # half a list would make offered tools look invented
            return None
        short, name = name, qualified(tool.get("namespace"), name)
        full_names.setdefault(short, []).append(name)
        schema = mapping(first(tool, *_SCHEMA_KEYS))
        schema = mapping(schema.get("json")) or schema
        annotations = mapping(tool.get("annotations"))
        described[name] = (name, text(tool.get("description")), _standard(schema) or None, annotations or None)
    parts = [described[name] for name in sorted(described)]
    set_id = fingerprint(canonical(parts))
    unique = {short: full[0] for short, full in full_names.items() if len(full) == 1 and full[0] != short}
    return set_id, [Definition(set_id, *part, fingerprint(canonical(part))) for part in parts], unique


def _flattened(listed: list[Any]) -> Iterator[dict[str, Any]]:
    for item in listed:
        tool = mapping(item)
        if not tool:
            yield {"name": item} if isinstance(item, str) and not item.startswith("{") else {}
        elif isinstance(members := first(tool, "function_declarations", "functionDeclarations", "tools"), list):
            space = {"namespace": tool.get("name")} if tool.get("type") == "namespace" else {}
            yield from (member | space for member in _flattened(members))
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
