"""LangChain's tools and LangGraph's graphs."""

import functools
from typing import Any

from otel_toolcheck import names
from otel_toolcheck.capture.agent_calls import Agent, begin_agent, note_failure
from otel_toolcheck.capture.apis.shapes import text_of
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.functions import real_function
from otel_toolcheck.capture.patching import Patch
from otel_toolcheck.capture.scopes import scoped
from otel_toolcheck.capture.state import current_frame
from otel_toolcheck.capture.tool_calls import ToolCall, begin_tool, pause
from otel_toolcheck.capture.values import fields


@never_raises
def _begin_graph(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Agent | None:
    graph = args[0]
    configs = (args[2] if len(args) > 2 else kwargs.get("config"), graph.config)
    threads = (
        fields(fields(config).get("configurable")).get("thread_id", fields(config).get("thread_id"))
        for config in configs
    )
    thread = next((found for found in threads if found is not None), None)
    # A graph that was given no name is called LangGraph, which would hide the name of a run() around it.
    named = graph.name != "LangGraph" or current_frame() is None
    return begin_agent(graph.name if named else None, conversation_id=thread)


@never_raises
def _note_interrupt(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """A graph swallows the interrupt that stops it, be it from a tool, a middleware or interrupt_before."""
    marks: dict[str, Any] = {}
    note_failure(marks, args[2])
    if names.PAUSED in marks:
        pause(current_frame())


@never_raises
def _begin_tool(prefer: tuple[str, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall | None:
    tool = args[0]
    given = args[1] if len(args) > 1 else kwargs.get("tool_input")
    if isinstance(given, dict):  # without the state, store and runtime that LangGraph adds
        given = tool._filter_injected_args(given)
    elif isinstance(given, str):
        given = {next(iter(tool.args), "input"): given}
    implementation = next(filter(None, (getattr(tool, name, None) for name in prefer)), tool)
    function = real_function(implementation, tool.name)
    return begin_tool(tool.name, given, function, call_id=kwargs.get("tool_call_id"))


@never_raises
def _tool_returned(call: ToolCall, result: Any) -> None:
    message = fields(result) if getattr(result, "type", None) == "tool" else {"content": result}
    call.result = message.get("content")
    if message.get("status") == "error":  # handle_tool_error made a result of the exception
        call.fail("tool_error", text_of(call.result))


def _tool(*prefer: str) -> functools.partial[Any]:
    return functools.partial(scoped, begin=functools.partial(_begin_tool, prefer), returned=_tool_returned)


_graph = functools.partial(scoped, begin=_begin_graph)

PATCHES = [
    Patch("langchain_core.tools.base", "BaseTool.run", _tool("func")),
    Patch("langchain_core.tools.base", "BaseTool.arun", _tool("coroutine", "func")),
    Patch("langgraph.pregel.main", "Pregel.stream", _graph),
    Patch("langgraph.pregel.main", "Pregel.astream", _graph),
    Patch("langgraph.pregel._loop", "PregelLoop._suppress_interrupt", functools.partial(scoped, begin=_note_interrupt)),
]
