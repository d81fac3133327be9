"""The standard library and OpenTelemetry: thread pools, a provider set later, and the ways that a process ends."""

import contextlib
import functools
import os
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from opentelemetry import trace

from otel_toolcheck.capture import delivery, foreign, state
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.hooks.backstop import Backstop, die_of
from otel_toolcheck.capture.patching import Patch

_LAST_FLUSH_SECONDS = 5.0
_MAIN_THREAD_SECONDS = 0.2
_set_handler, _get_handler = signal.signal, signal.getsignal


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


@never_raises
def _last_flush(*, close_runs: bool = True) -> None:
    if close_runs and state.session:
        state.session.close_runs()
    delivery.drain_all(_LAST_FLUSH_SECONDS)


def _flushing_first(original: Callable[[int], Any]) -> Callable[[int], Any]:
    """Forked children, those of multiprocessing among them, leave through os._exit, which skips atexit."""

    @functools.wraps(original)
    def _exit(status: int) -> Any:
        try:
            _last_flush()
        finally:
            original(status)

    return _exit


def _on_sigterm(number: int, frame: FrameType | None) -> None:
    """Stands in for the default action, and only for that: flush, then die of the signal."""
    if _get_handler(number) is not _on_sigterm:  # the application's own handler is passing the signal on
        _last_flush(close_runs=False)
        return
    _set_handler(number, signal.SIG_DFL)
    _flush_and_die()


def _on_unheard_sigterm() -> None:
    time.sleep(_MAIN_THREAD_SECONDS)
    if _get_handler(signal.SIGTERM) is _on_sigterm:
        _flush_and_die()


def _flush_and_die() -> None:
    try:
        _last_flush()
    finally:
        die_of(signal.SIGTERM)


_backstop = Backstop(signal.SIGTERM, _on_unheard_sigterm)


def _set_sigterm(set_handler: Callable[[int, Any], Any], handler: Any) -> Any:
    if threading.current_thread() is not threading.main_thread():
        return set_handler(signal.SIGTERM, handler)  # which raises
    never_raises(_backstop.stop)()
    try:
        return set_handler(signal.SIGTERM, handler)
    finally:
        if _get_handler(signal.SIGTERM) is _on_sigterm:
            never_raises(_backstop.start)()


def _standing_in_for_default(original: Callable[[int, Any], Any]) -> Callable[[int, Any], Any]:
    """Servers such as uvicorn shut down, put the default action back and raise the signal again, skipping atexit."""

    @functools.wraps(original)
    def set_handler(signalnum: int, handler: Any) -> Any:
        if signalnum != signal.SIGTERM:
            return original(signalnum, handler)
        previous = _set_sigterm(original, _on_sigterm if state.session and handler == signal.SIG_DFL else handler)
        return signal.SIG_DFL if previous is _on_sigterm else previous

    return set_handler


def _hiding_stand_in(original: Callable[[int], Any]) -> Callable[[int], Any]:
    """Libraries set a handler of their own only where they find the default."""

    @functools.wraps(original)
    def get_handler(signalnum: int) -> Any:
        return signal.SIG_DFL if (found := original(signalnum)) is _on_sigterm else found

    return get_handler


def _replace_sigterm(old: Any, new: Any) -> None:
    with contextlib.suppress(ValueError):  # only the main thread may
        if _get_handler(signal.SIGTERM) == old:
            _set_sigterm(_set_handler, new)


def catch_sigterm() -> None:
    _replace_sigterm(signal.SIG_DFL, _on_sigterm)


def release_sigterm() -> None:
    _replace_sigterm(_on_sigterm, signal.SIG_DFL)


class _Fork(threading.local):
    """SIGTERM waits until a fork is over: Python forgets one that reaches a child before the child is set up."""

    holds_back = False

    @never_raises
    def begin(self) -> None:
        if _get_handler(signal.SIGTERM) is _on_sigterm:
            self.holds_back = signal.SIGTERM not in signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def end(self) -> None:
        if self.holds_back:
            self.holds_back = False
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

    def end_in_child(self) -> None:
        if _get_handler(signal.SIGTERM) is _on_sigterm:
            never_raises(_backstop.stop)()
            never_raises(_backstop.start)()
        self.end()


if hasattr(os, "register_at_fork"):
    _fork = _Fork()
    os.register_at_fork(before=_fork.begin, after_in_parent=_fork.end, after_in_child=_fork.end_in_child)


PATCHES = [
    Patch("concurrent.futures.thread", "ThreadPoolExecutor.submit", _carrying_our_context),
    Patch("opentelemetry.trace", "_set_tracer_provider", _then_watch),
    Patch("os", "_exit", _flushing_first),
    Patch("signal", "signal", _standing_in_for_default),
    Patch("signal", "getsignal", _hiding_stand_in),
]
