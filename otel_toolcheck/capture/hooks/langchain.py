"""LangChain's tools and LangGraph's graphs."""

import functools
import weakref
from importlib import import_module
from typing import Any

from otel_toolcheck import names
from otel_toolcheck.capture import forksafe, situations, state
from otel_toolcheck.capture.agent_calls import Agent, begin_agent, note_failure
from otel_toolcheck.capture.apis.shapes import text_of
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.functions import real_function
from otel_toolcheck.capture.guarding import Framework, raise_refused, reasons, tool_scope
from otel_toolcheck.capture.patching import Patch
from otel_toolcheck.capture.runs import Frame
from otel_toolcheck.capture.scopes import scoped
from otel_toolcheck.capture.state import current_frame
from otel_toolcheck.capture.tool_calls import ToolCall, begin_tool, pause
from otel_toolcheck.capture.values import fields, snapshot
from otel_toolcheck.messages.types import Message, RequestPart, ResultPart

# For each run of a graph, the approvals that it was resumed with, by call id.
_approvals: weakref.WeakKeyDictionary[Frame, dict[Any, Any]] = weakref.WeakKeyDictionary()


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
    agent = begin_agent(graph.name if named else None, conversation_id=thread)
    if agent and state.guard:
        given = args[1] if len(args) > 1 else kwargs.get("input")
        if given is None or getattr(given, "resume", None) is not None:
            situations.note_resumed(agent)
    return agent


@never_raises
def _note_interrupt(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """A graph swallows the interrupt that stops it, be it from a tool, a middleware or interrupt_before."""
    marks: dict[str, Any] = {}
    note_failure(marks, args[2])
    if names.PAUSED in marks:
        pause(current_frame())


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


def _refuse(decision: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (call_id := kwargs.get("tool_call_id")) is None:  # code made the call
        raise_refused(decision)
    message = import_module("langchain_core.messages").ToolMessage
    return message(decision.message, tool_call_id=call_id, name=args[0].name, status="error")


def _graph_config(kwargs: dict[str, Any]) -> Any:
    """What LangGraph hands to the node that runs the tool. Empty outside a graph."""
    return fields(kwargs.get("config")).get("configurable") or {}


def _history(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Message] | None:
    read = _graph_config(kwargs).get("__pregel_read")
    try:
        found = read("messages", False) if read and kwargs.get("tool_call_id") else None
    except KeyError:  # the graph's state has no such key
        return None
    if not isinstance(found, list) or not found:
        return None
    return list(map(_message, import_module("langchain_core.messages").convert_to_messages(found)))


def _message(message: Any) -> Message:
    if message.type == "tool":
        result = ResultPart(message.tool_call_id, None, message.content, message.status == "error")
        return Message("tool", results=[result])
    if hasattr(message, "tool_calls"):
        return Message("assistant", requests=[RequestPart(c["id"], c["name"], c["args"]) for c in message.tool_calls])
    return Message("user" if message.type == "human" else "system", [text_of(message.content)], has_content=True)


def _approval(call: ToolCall, decision: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | None:
    """The calls of one node take the answers to its interrupts in any order, so an answer must name its call.

    Plain True or False will do where the model asked for nothing else.
    """
    if not _graph_config(kwargs).get("__pregel_checkpointer") or call.parent is None or call.call_id is None:
        return None
    question = {"tool": call.name, "args": snapshot(call.arguments), "call_id": call.call_id}
    question["reasons"] = reasons(decision)
    replies = [message.requests for message in never_raises(_history)(args, kwargs) or () if message.requests]
    is_alone = bool(replies) and [request.id for request in replies[-1]] == [call.call_id]
    interrupt = import_module("langgraph.types").interrupt
    with forksafe.lock:
        answers = _approvals.setdefault(call.parent, {})
        while call.call_id not in answers:
            answer = interrupt(question)
            if isinstance(answer, dict):
                answers.update(answer)
            elif is_alone:
                answers[call.call_id] = answer
        return answers.pop(call.call_id) is True


_FRAMEWORK = Framework(_refuse, _approval, _history)


def _tool(*prefer: str) -> functools.partial[Any]:
    begin = functools.partial(_begin_tool, prefer)
    return functools.partial(tool_scope, begin=begin, returned=_tool_returned, framework=_FRAMEWORK)


_graph = functools.partial(scoped, begin=_begin_graph)

PATCHES = [
    Patch("langchain_core.tools.base", "BaseTool.run", _tool("func")),
    Patch("langchain_core.tools.base", "BaseTool.arun", _tool("coroutine", "func")),
    Patch("langgraph.pregel.main", "Pregel.stream", _graph),
    Patch("langgraph.pregel.main", "Pregel.astream", _graph),
    Patch("langgraph.pregel._loop", "PregelLoop._suppress_interrupt", functools.partial(scoped, begin=_note_interrupt)),
]
