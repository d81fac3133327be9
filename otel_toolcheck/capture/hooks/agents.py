"""The OpenAI Agents SDK. Its modules import each other's functions by name, so each is patched where it is used."""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

from otel_toolcheck import names
from otel_toolcheck.capture import situations, state
from otel_toolcheck.capture.agent_calls import ActiveAgent, Agent, begin_agent
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.functions import real_function
from otel_toolcheck.capture.guarding import Framework, needs_approval, tool_scope
from otel_toolcheck.capture.patching import Patch
from otel_toolcheck.capture.scopes import leave, scoped
from otel_toolcheck.capture.state import current_frame
from otel_toolcheck.capture.tool_calls import ToolCall, begin_tool, pause
from otel_toolcheck.capture.values import fields, parse_arguments
from otel_toolcheck.messages.types import Message


@never_raises
def _begin_run(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Agent | None:
    agent = args[1] if len(args) > 1 else kwargs.get("starting_agent")
    conversation = (
        fields(kwargs.get("run_config")).get("group_id")
        or getattr(kwargs.get("session"), "session_id", None)
        or kwargs.get("conversation_id")
    )
    frame = begin_agent(getattr(agent, "name", None), conversation_id=conversation or None)
    if frame and state.guard:
        given = args[2] if len(args) > 2 else kwargs.get("input")
        if hasattr(given, "approve"):  # a RunState
            situations.note_resumed(frame, functools.partial(_history, given))
    return frame


def _history(paused: Any) -> tuple[list[Message], bool]:
    """The messages of a paused run, and whether there are no others on the server."""
    from otel_toolcheck.guard.transcript import read_messages

    items = import_module("agents").ItemHelpers.input_to_new_input_list(paused._original_input)
    items += [item.to_input_item() for item in paused._generated_items if item.type != "tool_approval_item"]
    return read_messages(items), not (paused._conversation_id or paused._previous_response_id)


@never_raises
def _run_returned(agent: Agent, result: Any) -> None:
    if interruptions := getattr(result, "interruptions", None):
        pause(agent, {fields(item.raw_item).get("call_id") for item in interruptions})


def _streamed(original: Callable[..., Any]) -> Callable[..., Any]:
    """run_streamed returns at once. The run is the task that it starts, which inherits our frame."""

    @functools.wraps(original)
    def run_streamed(*args: Any, **kwargs: Any) -> Any:
        agent = _begin_run(args, kwargs)
        if agent is None:
            return original(*args, **kwargs)
        outer = state.frame.get()
        state.frame.set(agent)
        try:
            result = original(*args, **kwargs)
        except BaseException as error:
            agent.end(error)
            raise
        finally:
            leave(agent, outer)
        _end_with_task(agent, result)
        return result

    return run_streamed


@never_raises
def _end_with_task(agent: Agent, result: Any) -> None:
    def done(task: Any) -> None:
        _run_returned(agent, result)
        if task.cancelled():
            agent.run.abandon()
        # Task.exception() would count as handling it, and silence asyncio's warning to the application.
        agent.end(getattr(task, "_exception", None))

    result.run_loop_task.add_done_callback(done)


@never_raises
def _begin_turn(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ActiveAgent | None:
    bindings = args[1] if len(args) > 1 else kwargs["bindings"]
    frame = current_frame()
    if frame and not frame.run.llm_calls and (live := situations.live_run(frame.run)):
        live.note_unseen_turn()
    return ActiveAgent(frame, str(bindings.public_agent.name)) if frame else None


def _begin_tool(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall | None:
    tool = kwargs["function_tool"]
    name = getattr(tool, "qualified_name", tool.name)
    function = real_function(getattr(tool, "__wrapped__", None) or tool.on_invoke_tool, tool.name)
    if function and function.startswith("agents."):  # an MCP tool or an agent: the SDK's own code only passes it on
        function = None
    call_id = getattr(kwargs["context"], "tool_call_id", None)
    return begin_tool(name, parse_arguments(kwargs["arguments"]), function, call_id=call_id)


@never_raises
def _tool_returned(call: ToolCall, result: Any) -> None:
    call.result = result.output
    if result.is_sdk_generated_error:
        call.fail("tool_error", result.output)


def _refuse(decision: Any, *_: object) -> Any:
    """As an error of the SDK's own, it need not fit the tool's output schema."""
    return import_module("agents.tool")._FunctionToolInvocationResult(decision.message, is_sdk_generated_error=True)


@never_raises
def _approval(call: ToolCall, decision: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | None:
    return kwargs["context"].is_tool_approved(call.name, call.call_id) or None


def _asking(original: Callable[..., Any]) -> Callable[..., Any]:
    """The SDK pauses before it starts a tool, so that is where the guard must say that it wants approval."""

    @functools.wraps(original)
    async def function_needs_approval(*args: Any, **kwargs: Any) -> Any:
        evaluation = await original(*args, **kwargs)
        if state.guard:
            _ask_guard(evaluation, *args, *kwargs.values())
        return evaluation

    return function_needs_approval


@never_raises
def _ask_guard(evaluation: Any, tool: Any, context: Any, request: Any) -> None:
    name = getattr(tool, "qualified_name", tool.name)
    if evaluation.outcome == "invoke" and needs_approval(name, parse_arguments(request.arguments), request.call_id):
        evaluation.outcome, evaluation.prepared = "require_approval", None


def _guardrails(original: Callable[..., Any]) -> Callable[..., Any]:
    """A rejection goes back to the model as a result, from which a call would be inferred."""

    @functools.wraps(original)
    async def run_guardrails(*args: Any, **kwargs: Any) -> Any:
        rejection = await original(*args, **kwargs)
        if rejection is not None:
            _note_refusal(kwargs)
        return rejection

    return run_guardrails


@never_raises
def _note_refusal(kwargs: dict[str, Any]) -> None:
    tool, context = kwargs["func_tool"], kwargs["tool_context"]
    name, arguments = getattr(tool, "qualified_name", tool.name), parse_arguments(context.tool_arguments)
    if call := begin_tool(name, arguments, None, call_id=context.tool_call_id):
        if live := situations.live_run(call.run):
            live.release(context.tool_call_id)
        call.attributes[names.REFUSED] = True
        call.end()


@never_raises
def _note_error(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """The SDK is about to turn a tool's exception into an ordinary string."""
    if isinstance(call := state.frame.get(), ToolCall):
        call.fail(type(kwargs["error"]).__qualname__, kwargs["error"])


def _begin_handoff(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall | None:
    request = kwargs["run_handoffs"][0].tool_call
    return begin_tool(request.name, parse_arguments(request.arguments), None, call_id=request.call_id)


@never_raises
def _handoff_returned(call: ToolCall, step: Any) -> None:
    if not hasattr(step.next_step, "new_agent"):
        call.fail("tool_error", "the hand-off failed")


_turn = functools.partial(scoped, begin=_begin_turn)

PATCHES = [
    Patch("agents.run", "AgentRunner.run", functools.partial(scoped, begin=_begin_run, returned=_run_returned)),
    Patch("agents.run", "AgentRunner.run_streamed", _streamed),
    Patch("agents.run", "run_single_turn", _turn),
    Patch("agents.run_internal.run_loop", "run_single_turn_streamed", _turn),
    Patch(
        "agents.run_internal.tool_execution",
        "_invoke_function_tool_with_metadata",
        functools.partial(
            tool_scope, begin=_begin_tool, returned=_tool_returned, framework=Framework(_refuse, _approval)
        ),
    ),
    Patch("agents.run_internal.tool_execution", "function_needs_approval", _asking),
    Patch("agents.run_internal.tool_execution", "_execute_tool_input_guardrails", _guardrails),
    Patch(
        "agents.tool", "maybe_invoke_function_tool_failure_error_function", functools.partial(scoped, begin=_note_error)
    ),
    Patch(
        "agents.run_internal.turn_resolution",
        "execute_handoffs",
        functools.partial(tool_scope, begin=_begin_handoff, returned=_handoff_returned),
    ),
]
