"""pydantic-ai's agents and tools. Its model calls are seen in the provider's SDK."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable
from typing import Any

from otel_toolcheck.capture import foreign, state
from otel_toolcheck.capture.agent_calls import Agent, begin_agent
from otel_toolcheck.capture.decorator import keep_result
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.functions import real_function
from otel_toolcheck.capture.patching import Patch
from otel_toolcheck.capture.scopes import leave, scoped
from otel_toolcheck.capture.tool_calls import ToolCall, begin_tool, pause
from otel_toolcheck.capture.values import parse_arguments


@never_raises
def _begin_run(prepared: Any) -> Agent | None:
    # pydantic-ai makes up a conversation id where it is given none, which must not outrank $TOOLCHECK_CONVERSATION_ID.
    given = state.session.conversation_id if state.session else None
    agent = begin_agent(prepared.agent_name, conversation_id=given or prepared.state.conversation_id)
    if agent and (toolset := prepared.graph_deps.output_schema.toolset):
        agent.output_tools = frozenset(toolset.processors)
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


@never_raises
def _begin_tool(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall | None:
    validated = args[1] if len(args) > 1 else kwargs["validated"]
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


PATCHES = [
    Patch("pydantic_ai.tool_manager", "ToolManager.validate_output_tool_call", _validating_output),
    Patch("pydantic_ai.tool_manager", "ToolManager.execute_output_tool_call", _executing_output),
    Patch("pydantic_ai.agent", "_PreparedAgentRun.open", _opening),
    Patch(
        "pydantic_ai.tool_manager",
        "ToolManager.execute_tool_call",
        functools.partial(scoped, begin=_begin_tool, returned=keep_result),
    ),
]
