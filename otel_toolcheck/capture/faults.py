"""Keeps our own exceptions from the application. Wrap our code with it, never the user's."""

import functools
import os
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from otel_toolcheck.capture import state
from otel_toolcheck.capture.logs import warn_once

P = ParamSpec("P")
T = TypeVar("T")


def never_raises(function: Callable[P, T]) -> Callable[P, T | None]:
    """The function, returning None where it would raise. TOOLCHECK_STRICT=1 lets the fault through, for tests."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except Exception:
            if os.environ.get("TOOLCHECK_STRICT") == "1":
                raise
            _abandon_current_run()
            warn_once(
                function.__qualname__,
                "a fault in %s cost some telemetry; the application is not affected",
                function.__qualname__,
                traceback=True,
            )
            return None

    return wrapper


def _abandon_current_run() -> None:
    """Something of it is missing, which its counts may not show. It must not be judged as if it were whole."""
    frame = state.frame.get()
    for run in [frame.run] if frame else state.recent.get()[:1]:
        run.abandon()
