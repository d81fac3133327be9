"""What is shared by all of capture: the session in force, the current frame, one lock, and ids."""

import os
import random
import threading
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from otel_toolcheck.capture.runs import Frame, Run
    from otel_toolcheck.capture.session import Session

session: "Session | None" = None

# Our own variables, not OpenTelemetry's context: the application's trace tree stays as it is.
frame: "ContextVar[Frame | None]" = ContextVar("toolcheck.frame", default=None)
# The implicit runs that this thread or task took part in, newest first.
recent: "ContextVar[tuple[Run, ...]]" = ContextVar("toolcheck.recent", default=())
# True while an SDK makes a model call that we record.
calling: ContextVar[bool] = ContextVar("toolcheck.calling", default=False)

# The garbage collector and signal handlers can end a span in the middle of any of our code. So this lock is re-entrant,
# and it is the only one: two could be taken in either order.
lock = threading.RLock()

# Not the shared generator, which an application may have seeded.
_random = random.Random()


def new_trace_id() -> str:
    return f"{_random.getrandbits(128) or 1:032x}"


def new_span_id() -> str:
    return f"{_random.getrandbits(64) or 1:016x}"


def _after_fork() -> None:
    global lock
    lock = threading.RLock()
    _random.seed()
    if session:
        session.forget_parent_process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
