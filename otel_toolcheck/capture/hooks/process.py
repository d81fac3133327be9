"""The standard library and OpenTelemetry: thread pools, a provider set later, and os._exit."""

import functools
from collections.abc import Callable
from typing import Any

from opentelemetry import trace

from otel_toolcheck.capture import ending, foreign, state
from otel_toolcheck.capture.patching import Patch


def _carrying_our_context(original: Callable[..., Any]) -> Callable[..., Any]:
    """A pool's threads inherit no context, and parallel tool calls are mostly run on one."""

    @functools.wraps(original)
    def submit(pool: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if state.session is None or type(pool).__name__ == "InterpreterPoolExecutor":  # which pickles its work
            return original(pool, function, *args, **kwargs)
        frame, recent = state.frame.get(), state.recent.get()
        if frame is None and not (recent and recent[0].unfinished):
            return original(pool, function, *args, **kwargs)

        def work() -> Any:
            framed, remembered = state.frame.set(frame), state.recent.set(recent)
            try:
                return function(*args, **kwargs)
            finally:
                state.frame.reset(framed)
                state.recent.reset(remembered)

        return original(pool, work)

    return submit


def _then_watch(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def set_tracer_provider(*args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        if state.session:
            foreign.watch(trace.get_tracer_provider())

    return set_tracer_provider


PATCHES = [
    Patch("concurrent.futures.thread", "ThreadPoolExecutor.submit", _carrying_our_context),
    Patch("opentelemetry.trace", "_set_tracer_provider", _then_watch),
    Patch("os", "_exit", ending.flushing_first),
]
