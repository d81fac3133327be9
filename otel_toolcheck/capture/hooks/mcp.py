"""An MCP client's `call_tool`, on its own or under a framework's tool."""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

from otel_toolcheck import names
from otel_toolcheck.capture.apis.shapes import text_of
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.guarding import SERVER_MARKS, Framework, tool_scope
from otel_toolcheck.capture.patching import Patch
from otel_toolcheck.capture.state import current_frame
from otel_toolcheck.capture.tool_calls import ToolCall, begin_tool
from otel_toolcheck.capture.values import fields


def _request(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, Any]:
    given = dict(zip(("name", "arguments"), args[1:], strict=False)) | kwargs
    return str(given.get("name")), given.get("arguments") or {}


@never_raises
def _recorded_as(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall | None:
    """The tool call that only passes this one on: it has its name, perhaps after a server's, or no code of its own."""
    outer, (name, _) = current_frame(), _request(args, kwargs)
    if not isinstance(outer, ToolCall):
        return None
    same_name = outer.name == name or outer.name.endswith(tuple(mark + name for mark in SERVER_MARKS))
    return outer if same_name or outer.function is None else None


def _begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall | None:
    return begin_tool(*_request(args, kwargs), None)


@never_raises
def _note_error(call: ToolCall, result: Any) -> None:
    found = fields(result)
    if found.get("is_error") or found.get("isError"):  # mcp 2, mcp 1
        call.fail("tool_error", text_of(found.get("content")))


@never_raises
def _returned(call: ToolCall, result: Any) -> None:
    found = fields(result)
    if "content" not in found:  # the server asks for input, or hands out a task to wait for
        call.attributes[names.PAUSED] = True
        return
    call.result = text_of(found["content"]) or found.get("structured_content") or found.get("structuredContent")
    _note_error(call, result)


def _refuse(decision: Any, *_: object) -> Any:
    result = {"content": [{"type": "text", "text": decision.message}], "isError": True}
    return import_module("mcp.types").CallToolResult.model_validate(result)


def _calling(original: Callable[..., Any]) -> Callable[..., Any]:
    recorded = tool_scope(original, _begin, _returned, Framework(_refuse))

    @functools.wraps(original)
    async def call_tool(*args: Any, **kwargs: Any) -> Any:
        outer = _recorded_as(args, kwargs)
        if outer is None:
            return await recorded(*args, **kwargs)
        result = await original(*args, **kwargs)
        _note_error(outer, result)
        return result

    return call_tool


# The two clients call the session once for each round of a call that needs input. That is one call.
PATCHES = [
    Patch("mcp.client.session", "ClientSession.call_tool", _calling),
    Patch("mcp.client.client", "Client.call_tool", _calling),
    Patch("fastmcp.client.client", "Client.call_tool_mcp", _calling),
]
