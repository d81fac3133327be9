"""Taking turns at the DuckDB file.

DuckDB's own file lock keeps processes apart, but it never waits, and says nothing about threads.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from otel_toolcheck.errors import StoreBusyError
from otel_toolcheck.store.paths import inbox_path, make_inbox

RETRY_SECONDS = 0.02
# Several retries long, so that a waiter's mark never goes stale between two of them.
_WANTED_FOR_SECONDS = 0.25


class _ReadWriteLock:
    """Many readers or one writer, first come first served, among this process's threads."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.queue: list[tuple[object, bool]] = []

    def may_enter(self, ticket: tuple[object, bool]) -> bool:
        ahead = self.queue[: self.queue.index(ticket)]
        return not any(ticket[1] or exclusive for _, exclusive in ahead)


_locks: dict[Path, _ReadWriteLock] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


@contextlib.contextmanager
def thread_lock(path: Path, *, exclusive: bool, wait: float) -> Iterator[None]:
    lock = _locks.setdefault(path, _ReadWriteLock())
    ticket = (object(), exclusive)
    try:
        with lock.changed:
            lock.queue.append(ticket)
            if not lock.changed.wait_for(lambda: lock.may_enter(ticket), wait):
                raise StoreBusyError(f"{path} is held by another thread of this process (PID {os.getpid()})")
        yield
    finally:
        with lock.changed:
            lock.queue.remove(ticket)
            lock.changed.notify_all()


def mark_wanted(path: Path) -> None:
    """Tell a process that opens the store again and again to leave a gap."""
    with contextlib.suppress(OSError):
        make_inbox(inbox_path(path))
        (inbox_path(path) / "wanted").touch()


def give_way(path: Path, longest: float) -> None:
    """Wait while another process waits for the store."""
    deadline = time.monotonic() + longest
    while is_wanted(path) and time.monotonic() < deadline:
        time.sleep(RETRY_SECONDS)


def is_wanted(path: Path) -> bool:
    try:
        return abs(time.time() - (inbox_path(path) / "wanted").stat().st_mtime) < _WANTED_FOR_SECONDS
    except OSError:
        return False


def unmark_wanted(path: Path) -> None:
    with contextlib.suppress(OSError):
        (inbox_path(path) / "wanted").unlink()
