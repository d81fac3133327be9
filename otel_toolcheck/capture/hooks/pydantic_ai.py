"""pydantic-ai's agents and tools. Its model calls are seen in the provider's SDK."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable
from importlib import import_module
from typing import Any

from otel_toolcheck.capture import foreign, state
from otel_toolcheck.capture.agent_calls import Agent, begin_agent
from otel_toolcheck.capture.decorator import keep_result
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.functions import real_function
from otel_toolcheck.capture.guarding import Framework, reasons, tool_scope
from otel_toolcheck.capture.patching import Patch
from otel_toolcheck.capture.scopes import leave
from otel_toolcheck.capture.tool_calls import ToolCall, begin_tool, pause
from otel_toolcheck.capture.values import parse_arguments
from otel_toolcheck.messages.types import Message, RequestPart, ResultPart


@never_raises
def _begin_run(prepared: Any) -> Agent | None:
    # pydantic-ai makes up a conversation id where it is given none, which must not outrank $TOOLCHECK_CONVERSATION_ID.
    given = state.session.conversation_id if state.session else None
    agent = begin_agent(prepared.agent_name, conversation_id=given or prepared.state.conversation_id)
    if agent and (toolset := prepared.graph_deps.output_schema.toolset):
        agent.output_tools = frozenset(toolset.processors)
    if agent and state.guard:
        agent.can_pause = prepared.graph_deps.output_schema.allows_deferred_tools
    return agent


@never_raises
def _run_returned(agent: Agent, agent_run: Any) -> None:
    output = getattr(agent_run.result, "output", None)
    if type(output).__name__ == "DeferredToolRequests":
        pause(agent)


def _opening(original: Callable[..., Any]) -> Callable[..., Any]:
    """Below `Agent.iter`, which names an unnamed agent after its caller's variable: that caller must not be us."""

    @functools.wraps(original)
    @contextlib.asynccontextmanager
    async def open_run(prepared: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        outer, agent = state.frame.get(), _begin_run(prepared)
        if agent is None:
            async with original(prepared, *args, **kwargs) as agent_run:
                yield agent_run
            return
        state.frame.set(agent)
        try:
            async with original(prepared, *args, **kwargs) as agent_run:
                yield agent_run
        except BaseException as error:
            agent.end(error)
            raise
        finally:
            leave(agent, outer)
        _run_returned(agent, agent_run)
        agent.end()

    return open_run


def _validated(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return args[1] if len(args) > 1 else kwargs["validated"]


def _begin_tool(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall | None:
    validated = _validated(args, kwargs)
    request, tool = validated.call, validated.tool
    if tool is None:  # the model made the name up, and is told so
        return None
    while source := getattr(tool, "source_tool", None):
        tool = source
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)  # an MCP server's tool has none
    function = real_function(getattr(schema, "function", None), request.tool_name)
    return begin_tool(request.tool_name, parse_arguments(request.args), function, call_id=request.tool_call_id)


@never_raises
def _output_failed(request: Any, error: BaseException | None) -> None:
    """An output tool's call is otherwise inferred from its request, which does not show that it was turned down."""
    frame = state.current_frame()
    if isinstance(error, Exception) and frame and request.tool_name in frame.output_tools:
        arguments = parse_arguments(request.args)
        ToolCall(frame.run, frame, request.tool_name, arguments, request.tool_call_id, None).end(error)


@never_raises
def _output_raised(validated: Any, error: Exception, traced_before: object) -> None:
    # pydantic-ai's own instrumentation, if it is on, has a span for an output function.
    if not validated.ctx.partial_output and foreign.traced_tool() is traced_before:
        _output_failed(validated.call, error)


def _validating_output(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    async def validate(manager: Any, call: Any, **kwargs: Any) -> Any:
        if kwargs.get("allow_partial"):  # a part of a stream
            return await original(manager, call, **kwargs)
        try:
            validated = await original(manager, call, **kwargs)
        except Exception as error:
            _output_failed(call, error)
            raise
        _output_failed(call, getattr(validated, "validation_error", None))
        return validated

    return validate


def _executing_output(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    async def execute(manager: Any, validated: Any, **kwargs: Any) -> Any:
        before = foreign.traced_tool()
        try:
            return await original(manager, validated, **kwargs)
        except Exception as error:
            _output_raised(validated, error, before)
            raise

    return execute


def _will_run(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    validated = _validated(args, kwargs)
    return bool(validated.args_valid and validated.deferral is None)


def _refuse(decision: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Unlike ModelRetry, ToolFailed does not spend the tool's retries."""
    failure = import_module("pydantic_ai.exceptions").ToolFailed(decision.message)
    request = _validated(args, kwargs).call
    if kwargs.get("wrap_validation_errors", True):
        raise args[0]._wrap_error_as_failed(request.tool_name, request, failure)
    raise failure


def _approval(call: ToolCall, decision: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | None:
    if _validated(args, kwargs).ctx.tool_call_approved:
        return True
    if call.parent and call.parent.can_pause:
        raise import_module("pydantic_ai.exceptions").ApprovalRequired({"reasons": reasons(decision)})
    return None


def _history(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Message]:
    messages = []
    for part in (part for message in _validated(args, kwargs).ctx.messages for part in message.parts):
        if part.part_kind == "user-prompt":
            texts = [part.content] if isinstance(part.content, str) else part.content
            messages.append(Message("user", [text for text in texts if isinstance(text, str)], has_content=True))
        elif part.part_kind == "text":
            messages.append(Message("assistant"))
        elif part.part_kind == "tool-call":
            messages.append(Message("assistant", requests=[RequestPart(part.tool_call_id, part.tool_name, part.args)]))
        elif part.part_kind in ("tool-return", "retry-prompt") and part.tool_name:
            failed = getattr(part, "outcome", None) != "success"
            messages.append(Message("tool", results=[ResultPart(part.tool_call_id, None, part.content, failed)]))
    return messages


_FRAMEWORK = Framework(_refuse, _approval, _history, _will_run)

PATCHES = [
    Patch("pydantic_ai.tool_manager", "ToolManager.validate_output_tool_call", _validating_output),
    Patch("pydantic_ai.tool_manager", "ToolManager.execute_output_tool_call", _executing_output),
    Patch("pydantic_ai.agent", "_PreparedAgentRun.open", _opening),
    Patch(
        "pydantic_ai.tool_manager",
        "ToolManager.execute_tool_call",
        functools.partial(tool_scope, begin=_begin_tool, returned=keep_result, framework=_FRAMEWORK),
    ),
]
