"""Finding the function that really runs behind a tool."""

import functools
import inspect
from types import FunctionType
from typing import Any

# What a generic wrapper calls the function that it was given, most specific first.
_GIVEN = ("implementation", "impl", "func", "fn", "function", "handler", "target", "callback", "wrapped", "f")
_MAX_LAYERS = 32


def real_function(function: Any, tool_name: str = "") -> str | None:
    """The module and qualified name of what runs, through partials, decorators and generic closures."""
    for _ in range(_MAX_LAYERS):
        inner = _inner(function, tool_name)
        if inner is None or inner is function:
            break
        function = inner
    if isinstance(function, FunctionType):
        # From the code, since __name__ is often set to the tool's name whatever the function is.
        return f"{function.__globals__.get('__name__', function.__module__)}.{function.__code__.co_qualname}"
    if not callable(function):
        return None
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', None) or 'builtins'}.{named.__qualname__}"


def _inner(function: Any, tool_name: str) -> Any:
    if isinstance(function, functools.partial):
        return _given_to_partial(function) or function.func
    if inspect.ismethod(function):
        return function.__func__
    if not isinstance(function, FunctionType):
        held = getattr(function, "__dict__", {})
        return getattr(function, "__wrapped__", None) or _by_name(held)
    captured = _captured(function)
    # Before __wrapped__: functools.wraps may have copied one function's name onto a closure that calls another.
    if given := _by_name({name: value for name, value in captured.items() if name in _GIVEN[:2]}):
        return given
    if wrapped := getattr(function, "__wrapped__", None):
        return wrapped
    if function.__code__.co_name == tool_name:
        return None
    return _by_name(captured) or (next(iter(captured.values())) if len(captured) == 1 else None)


def _given_to_partial(partial: functools.partial[Any]) -> Any:
    """partial(run_tool, refund), where run_tool's parameter says that it is given the function to run."""
    code = getattr(partial.func, "__code__", None)
    parameters = code.co_varnames[inspect.ismethod(partial.func) : code.co_argcount] if code else ()
    given = dict(zip(parameters, partial.args, strict=False)) | partial.keywords
    return _by_name({name: value for name, value in given.items() if name != "callback"})


def _by_name(values: dict[str, Any]) -> Any:
    return next((values[name] for name in _GIVEN if _is_function(values.get(name))), None)


def _captured(function: FunctionType) -> dict[str, Any]:
    """The functions that a closure was given. One that it knows by its own name is a helper, and is left out."""
    code = function.__code__
    values = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # not yet assigned
            continue
    if "<" in code.co_qualname:  # as in lambda args, fn=fn: ...
        parameters = reversed(code.co_varnames[: code.co_argcount])
        values.update(zip(parameters, reversed(function.__defaults__ or ()), strict=False))
        values.update(function.__kwdefaults__ or {})
    return {
        name: value
        for name, value in values.items()
        if (_is_function(value) and (name in _GIVEN or name != getattr(value, "__name__", None)))
        or (name in _GIVEN[:2] and callable(value))
    }


def _is_function(value: Any) -> bool:
    return (
        callable(value)
        and not isinstance(value, type)
        and (inspect.isroutine(value) or isinstance(value, functools.partial) or hasattr(value, "__wrapped__"))
    )
