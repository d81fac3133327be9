"""What is current: the process's session, and the frame and runs of this thread or task."""

import os
from contextvars import ContextVar
from typing import TYPE_CHECKING

from otel_toolcheck.capture.runs import Frame, Run
from otel_toolcheck.capture.session import Session

if TYPE_CHECKING:
    from otel_toolcheck.guard.api import Guard

session: Session | None = None
guard: "Guard | None" = None

# Our own variables, not OpenTelemetry's context: the application's trace tree stays as it is.
frame: ContextVar[Frame | None] = ContextVar("toolcheck.frame", default=None)
# The implicit runs that this thread or task took part in, newest first.
recent: ContextVar[tuple[Run, ...]] = ContextVar("toolcheck.recent", default=())
# True while an SDK makes a model call that we record.
calling: ContextVar[bool] = ContextVar("toolcheck.calling", default=False)


def current_frame() -> Frame | None:
    """The innermost frame still open. A task can outlive the frames that it inherited."""
    found = frame.get()
    while found is not None and not found.takes_calls():
        found = found.parent
    return found


def _after_fork() -> None:
    if session:
        session.forget_parent_process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
