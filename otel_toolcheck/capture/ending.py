"""The ends of a process that skip atexit: os._exit, and SIGTERM for those who ask for a handler."""

import functools
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from otel_toolcheck.capture import delivery, state, summary
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.logs import warn_once

_LAST_FLUSH_SECONDS = 5.0


@never_raises
def _last_flush(*, close_runs: bool) -> None:
    if close_runs and state.session:
        state.session.close_runs()
    delivery.drain_all(_LAST_FLUSH_SECONDS, is_last=close_runs)


def flushing_first(original: Callable[[int], Any]) -> Callable[[int], Any]:
    """Wraps os._exit, through which forked children leave."""

    @functools.wraps(original)
    def _exit(status: int) -> Any:
        try:
            _last_flush(close_runs=True)
            summary.say()
        finally:
            original(status)

    return _exit


class _SigtermHandler:
    """Delivers the queued spans, and then does what the handler before it did."""

    def __init__(self, previous: Any) -> None:
        self.previous = previous

    def __call__(self, number: int, frame: FrameType | None) -> None:
        # If a later handler passes the signal on to this one, whether the process ends is for that handler to say.
        dying = self.previous is signal.SIG_DFL and signal.getsignal(number) is self
        if dying:
            signal.signal(number, signal.SIG_DFL)
        _last_flush(close_runs=dying)
        if dying:
            signal.raise_signal(number)
        elif callable(self.previous):
            self.previous(number, frame)


def set_flush_on_sigterm(wanted: bool) -> None:
    """Install our handler, or remove it unless another has taken its place."""
    current = signal.getsignal(signal.SIGTERM)
    if wanted == isinstance(current, _SigtermHandler):
        return
    if threading.current_thread() is not threading.main_thread() or current is None:
        if wanted:
            reason = "instrument() was not called on the main thread" if current is not None else "C code handles it"
            warn_once("sigterm", "spans will not be flushed on SIGTERM, as %s", reason)
    elif isinstance(current, _SigtermHandler):
        signal.signal(signal.SIGTERM, current.previous)
    else:
        signal.signal(signal.SIGTERM, _SigtermHandler(current))
