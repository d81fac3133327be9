"""The parts of a Chat Completions chunk that matter. A stream has many, and these decode faster than dicts."""

from typing import Any

import msgspec

_NESTING_KEYS = ("choices", "delta", "tool_calls", "function", "function_call", "custom")


class FunctionDelta(msgspec.Struct, gc=False):
    name: Any = None
    arguments: Any = None
    input: Any = None


class ToolCallDelta(msgspec.Struct, gc=False):
    index: Any = None
    id: Any = None
    function: FunctionDelta | None = None
    custom: FunctionDelta | None = None


class Delta(msgspec.Struct, gc=False):
    tool_calls: list[ToolCallDelta] | None = None
    function_call: FunctionDelta | None = None
    content: Any = None
    refusal: Any = None


class Choice(msgspec.Struct, gc=False):
    index: Any = None
    delta: Delta | None = None
    finish_reason: Any = None


class Chunk(msgspec.Struct, gc=False):
    id: Any = None
    model: Any = None
    choices: list[Choice] | None = None
    usage: Any = None
    service_tier: Any = None
    x_groq: Any = None
    error: Any = None


def lenient_chunk(chunk: dict[str, Any]) -> Chunk:
    """For a chunk that would not decode straight. Servers write "nothing" as an empty value of any type."""
    return msgspec.convert(_without_empty(chunk), Chunk)


def _without_empty(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_empty(item) for item in value]
    if not isinstance(value, dict):
        return value
    return value | {key: _without_empty(value[key]) or None for key in _NESTING_KEYS if key in value}
