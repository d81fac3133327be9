"""The tool runners of the anthropic and openai SDKs."""

import functools
from typing import Any

from otel_toolcheck.capture.agent_calls import Agent, begin_agent
from otel_toolcheck.capture.apis.shapes import text_of
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.functions import real_function
from otel_toolcheck.capture.guarding import Framework, tool_scope
from otel_toolcheck.capture.patching import Patch
from otel_toolcheck.capture.scopes import scoped
from otel_toolcheck.capture.tool_calls import ToolCall, begin_tool
from otel_toolcheck.capture.values import fields, parse_arguments


def _begin_run(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Agent | None:
    return begin_agent(None)


def _begin_anthropic_tool(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall | None:
    _, tool, use = (*args, *kwargs.values())
    function = real_function(getattr(tool, "func", tool), use.name)
    return begin_tool(use.name, use.input, function, call_id=use.id)


@never_raises
def _anthropic_returned(call: ToolCall, result: Any) -> None:
    content = fields(result).get("content")
    call.result = text_of(content) or content
    if fields(result).get("is_error"):
        call.fail("tool_error", text_of(content))


def _begin_openai_tool(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall | None:
    runner, _, item = (*args, *kwargs.values())
    function = real_function(getattr(runner._functions.get(item.name), "execute", None), item.name)
    return begin_tool(item.name, parse_arguments(item.arguments), function, call_id=item.call_id)


@never_raises
def _openai_returned(call: ToolCall, result: Any) -> None:
    call.result = fields(result).get("output")


def _refuse_for_anthropic(decision: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    *_, use = (*args, *kwargs.values())
    return {"type": "tool_result", "tool_use_id": use.id, "content": decision.message, "is_error": True}


def _refuse_for_openai(decision: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    *_, item = (*args, *kwargs.values())
    return {"type": "function_call_output", "call_id": item.call_id, "output": decision.message}


_run = functools.partial(scoped, begin=_begin_run)
_anthropic_tool = functools.partial(
    tool_scope, begin=_begin_anthropic_tool, returned=_anthropic_returned, framework=Framework(_refuse_for_anthropic)
)
_openai_tool = functools.partial(
    tool_scope, begin=_begin_openai_tool, returned=_openai_returned, framework=Framework(_refuse_for_openai)
)

PATCHES = [
    *(
        Patch("anthropic.lib.tools._beta_runner", f"{runner}.{method}", wrap)
        for runner in ("BaseSyncToolRunner", "BaseAsyncToolRunner")
        for method, wrap in (("__run__", _run), ("_run_tool", _anthropic_tool))
    ),
    *(
        Patch("openai.lib.responses_tool_runner", f"{runner}.{method}", wrap)
        for runner in ("ResponsesToolRunner", "AsyncResponsesToolRunner")
        for method, wrap in (("iterate", _run), ("_execute_function", _openai_tool))
    ),
]
