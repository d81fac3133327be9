"""Landing on behalf of a service: on a timer and on demand, in a short-lived child process.

Landing is heavy Python and DuckDB. In a child it neither holds the service's GIL nor grows its memory, and a fork of
the service never inherits an open store.
"""

import contextlib
import logging
import os
import subprocess
import threading
import time
from pathlib import Path

import msgspec

from otel_toolcheck import process
from otel_toolcheck.store.inbox import Inbox

_log = logging.getLogger(__name__)

INTERVAL_SECONDS = 10.0
# A child costs hundreds of megabytes, so each failure doubles the wait for the next one, up to this.
MAX_PAUSE_SECONDS = 15 * 60.0
# Whatever is not landed is safe in the inbox, so nobody waits long for a busy store.
_WAIT_SECONDS = 0.5
_NICENESS = 10
_DONE = "[done]"


class Lander:
    def __init__(self, db: Path) -> None:
        self._db = db
        self._inbox = Inbox(db)
        self._backoff = _Backoff(self._inbox)
        self._warned = False
        self._pid = 0  # the rest is made on first use, which comes after any patching of threads by gevent

    def _reset(self) -> None:
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()
        self._child_is_running = False  # one that a flush stopped waiting for
        self._pid = os.getpid()

    def spans_added(self) -> None:
        """Schedule a landing, unless one is scheduled."""
        if self._pid != os.getpid():
            self._reset()
        if self._timer is None:
            self._timer = timer = threading.Timer(INTERVAL_SECONDS, self._on_timer)
            timer.name, timer.daemon = "toolcheck-lander", True
            with contextlib.suppress(RuntimeError):  # the interpreter is stopping
                timer.start()

    def land(self, timeout: float) -> None:
        """Land now what this process added, waiting for that no longer than `timeout` seconds."""
        if self._pid != os.getpid():
            return
        if timer := self._timer:
            timer.cancel()
            self._timer = None
        deadline = time.monotonic() + timeout
        if self._lock.acquire(timeout=max(timeout, 0)):
            try:
                if self._inbox.files():
                    self._land(max(deadline - time.monotonic(), 0))
            finally:
                self._lock.release()

    def _on_timer(self) -> None:
        with contextlib.suppress(OSError), self._lock:
            # The workers of one service share an inbox. If its files are fresh, one of them has just landed it.
            files = self._inbox.files()
            if files and time.time() - files[0].path.stat().st_mtime > INTERVAL_SECONDS * 0.9:
                self._land(None)
        self._timer = None
        with contextlib.suppress(OSError):
            if self._inbox.files():
                self.spans_added()

    def _land(self, timeout: float | None) -> None:
        if self._child_is_running or self._backoff.is_waiting():
            return
        child = process.start_child(
            f"{__name__}:child_main", str(self._db), stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT
        )
        if child is None:
            self._report(_land_here(self._db))
            return
        try:
            self._wait_for(child, timeout)
        except subprocess.TimeoutExpired:
            self._child_is_running = True
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=self._wait_for, args=(child,), name="toolcheck-reaper", daemon=True).start()

    def _wait_for(self, child: "subprocess.Popen[bytes]", timeout: float | None = None) -> None:
        output = child.communicate(timeout=timeout)[0].decode(errors="replace").strip()
        # One that was killed, as for want of memory, says nothing, and its status may have gone to another waiter.
        self._report(
            "" if output.endswith(_DONE) else output or f"the landing process died (status {child.returncode})"
        )
        self._child_is_running = False

    def _report(self, problem: str) -> None:
        if not problem:
            self._backoff.clear()
            return
        self._backoff.note_failure()
        if not self._warned:
            self._warned = True
            _log.warning("spans wait in %s, as they could not be landed: %s", self._inbox.folder, problem)


class _Failures(msgspec.Struct):
    count: int = 0
    last: float = 0.0  # in seconds since 1970
    oldest_file: str = ""  # of those that were left waiting


class _Backoff:
    """The pause after landings that failed. It is kept in the inbox, so that a service's processes share it."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._file = inbox.folder / "landing-failures.json"
        self._own = _Failures()  # for when the disk is too full for the file

    def is_waiting(self) -> bool:
        failures = self._failures()
        pause = min(INTERVAL_SECONDS * 2 ** min(failures.count, 16), MAX_PAUSE_SECONDS)
        return failures.count > 0 and 0 <= time.time() - failures.last < pause

    def note_failure(self) -> None:
        self._own = _Failures(self._failures().count + 1, time.time(), self._oldest_file())
        with contextlib.suppress(OSError):
            self._file.write_bytes(msgspec.json.encode(self._own))

    def clear(self) -> None:
        self._own = _Failures()
        with contextlib.suppress(OSError):
            self._file.unlink()

    def _failures(self) -> _Failures:
        """They stop counting once anybody has landed what they left."""
        latest = self._own
        with contextlib.suppress(OSError, msgspec.DecodeError):
            shared = msgspec.json.decode(self._file.read_bytes(), type=_Failures)
            latest = max(latest, shared, key=lambda failures: failures.last)
        return latest if latest.count and latest.oldest_file == self._oldest_file() else _Failures()

    def _oldest_file(self) -> str:
        files = self._inbox.files()
        return files[0].path.name if files else ""


def _land_here(db: Path) -> str:
    """Land; return the error, or "". A busy store is normal: its holder or the next reader lands the inbox."""
    from otel_toolcheck.errors import StoreBusyError

    try:
        from otel_toolcheck.store.access import land

        land(db, wait=_WAIT_SECONDS)
    except StoreBusyError:
        pass
    except Exception as error:
        return str(error) or type(error).__name__
    return ""


def child_main(db: str) -> None:
    """Reports on stdout and exits with 0: gunicorn's master takes some statuses of any child as a reason to stop."""
    process.tune()
    with contextlib.suppress(OSError, AttributeError):
        os.nice(_NICENESS)
    print(ascii(problem)[1:-1] if (problem := _land_here(Path(db))) else _DONE)
