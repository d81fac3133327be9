"""The wrapper that @tool puts around a function."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from otel_toolcheck.capture import decorated
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.functions import real_function
from otel_toolcheck.capture.guarding import tool_scope
from otel_toolcheck.capture.tool_calls import ToolCall, begin_tool
from otel_toolcheck.errors import ToolcheckError

_RECEIVERS = ("self", "cls")


def recorded(function: Any, name: str | None) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(recorded(function.__func__, name))
    if not callable(function):
        what = f"the entry {name!r}" if name else "what it was given"
        raise ToolcheckError(
            f"tool() takes a function or a dict of functions, but {what} is a {type(function).__name__}"
        )
    tool_name = name or _own_name(function)
    decorated.note_decorated(tool_name)
    behind = real_function(function, tool_name)
    parameters = _positional_names(function)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall | None:
        arguments = {key: value for key, value in zip(parameters, args, strict=False) if key} | kwargs
        if len(args) > len(parameters):
            rest = args[len(parameters) :]
            arguments["args"] = rest[0] if len(rest) == 1 else rest
        return begin_tool(tool_name, arguments, behind, owner=begin)

    return tool_scope(function, begin, keep_result)


def keep_result(call: ToolCall, result: Any) -> None:
    call.result = result


def _own_name(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


@never_raises
def _signature(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # some built-ins have none
        return None


def _positional_names(function: Callable[..., Any]) -> list[str | None]:
    """None stands for a method's receiver, which is no argument of the tool."""
    signature = _signature(function)
    parameters = signature.parameters.values() if signature else ()
    names: list[str | None] = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if names and names[0] in _RECEIVERS:
        names[0] = None
    return names
