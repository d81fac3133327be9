"""Running the user's code inside a frame, whatever its kind: function, coroutine, or either kind of generator."""

import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any, TypeVar, cast

from otel_toolcheck.capture import state
from otel_toolcheck.capture.runs import Frame

F = TypeVar("F", bound=Callable[..., Any])
# Given a call's arguments, opens its frame. None lets the call pass unrecorded.
Begin = Callable[[tuple[Any, ...], dict[str, Any]], Frame | None]
# Shown the frame and what the call returned, before the frame ends. It must not raise.
Returned = Callable[[Any, Any], object]
# Under a guard it is called in place of the function, with the frame and the call's arguments.
Checked = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]

_MAX_YIELDS_KEPT = 1_000


def _called(function: Callable[..., Any]) -> Any:
    is_plain = inspect.isroutine(function) or isinstance(function, functools.partial)
    return function if is_plain else type(function).__call__


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(_called(function))


def is_generator(function: Callable[..., Any]) -> bool:
    return inspect.isgeneratorfunction(_called(function)) or inspect.isasyncgenfunction(_called(function))


def scoped(function: F, begin: Begin, returned: Returned | None = None, checked: Checked | None = None) -> F:
    """A function of the same kind. A generator's frame opens at its first step, and is current only during steps."""
    call = _called(function)
    if inspect.isasyncgenfunction(call):
        wrapper = _async_generator(function, begin, returned)
    elif inspect.isgeneratorfunction(call):

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            steps = function(*args, **kwargs)
            frame = begin(args, kwargs)
            return (yield from (steps if frame is None else _drive(steps, frame, returned)))

    elif inspect.iscoroutinefunction(call):

        async def wrapper(*args: Any, **kwargs: Any) -> Any:
            frame = begin(args, kwargs)
            if frame is None:
                return await function(*args, **kwargs)
            if checked and state.guard:
                return await _await(lambda: checked(frame, args, kwargs), frame, returned)
            return await _await(lambda: function(*args, **kwargs), frame, returned)

    else:

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            frame = begin(args, kwargs)
            if frame is None:
                return function(*args, **kwargs)
            outer = state.frame.get()
            state.frame.set(frame)
            try:
                result = checked(frame, args, kwargs) if checked and state.guard else function(*args, **kwargs)
            except BaseException as error:
                frame.end(error)
                raise
            finally:
                state.frame.set(outer)
            if inspect.iscoroutine(result):  # such as a lambda around an async function
                return _await(lambda: result, frame, returned)
            _finish(frame, returned, result)
            return result

    return cast(F, functools.wraps(function)(wrapper))


def _finish(frame: Frame, returned: Returned | None, result: Any) -> None:
    if returned:
        returned(frame, result)
    frame.end()


async def _await(start: Callable[[], Awaitable[Any]], frame: Frame, returned: Returned | None) -> Any:
    outer = state.frame.get()
    state.frame.set(frame)
    try:
        result = await start()
    except BaseException as error:
        frame.end(error)
        raise
    finally:
        leave(frame, outer)
    _finish(frame, returned, result)
    return result


def leave(frame: Frame, outer: Frame | None) -> None:
    """The garbage collector closes coroutines and generators in some other context, which must not change."""
    if state.frame.get() is frame:
        state.frame.set(outer)


class _Steps:
    """Keeps a generator's current frame apart from its consumer's, as the two share a context."""

    def __init__(self, frame: Frame, returned: Returned | None) -> None:
        self._frame = frame
        self._returned = returned
        self._inner: Frame | None = frame
        self._yielded: list[Any] = []

    def __enter__(self) -> None:
        self._outer = state.frame.get()
        state.frame.set(self._inner)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._inner = state.frame.get()
        state.frame.set(self._outer)
        if isinstance(error, StopIteration | StopAsyncIteration):
            _finish(self._frame, self._returned, self._yielded)
        elif error is not None:
            self._frame.end(error)

    def note(self, item: Any) -> None:
        wanted = state.guard or self._frame.run.policy.keeps_result_of(getattr(self._frame, "name", None))
        if wanted and self._returned and len(self._yielded) < _MAX_YIELDS_KEPT:
            self._yielded.append(item)


def _drive(generator: Generator[Any, Any, Any], frame: Frame, returned: Returned | None) -> Generator[Any, Any, Any]:
    steps = _Steps(frame, returned)
    advance: Callable[[Any], Any] = generator.send
    given = None
    while True:
        try:
            with steps:
                item = advance(given)
        except StopIteration as stop:
            return stop.value
        steps.note(item)
        try:
            advance, given = generator.send, (yield item)
        except BaseException as thrown:  # GeneratorExit too, so that the generator's own clean-up runs in the frame
            advance, given = generator.throw, thrown


def _async_generator(function: Callable[..., Any], begin: Begin, returned: Returned | None) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        frame = begin(args, kwargs)
        steps = _Steps(frame, returned) if frame else None
        advance, given = generator.asend, None
        while True:
            try:
                with steps or contextlib.nullcontext():
                    if isinstance(given, GeneratorExit) and advance == generator.athrow:
                        await generator.aclose()
                        raise given
                    item = await advance(given)
            except StopAsyncIteration:
                return
            if steps:
                steps.note(item)
            try:
                advance, given = generator.asend, (yield item)
            except BaseException as thrown:
                advance, given = generator.athrow, thrown

    return wrapper
