"""The receiver's use of the inbox: writing to it, and backpressure when it is too full."""

import shutil
import threading
import time
from typing import NamedTuple

from otel_toolcheck.otlp.limits import MIB
from otel_toolcheck.server.refusals import Reason, Refusal
from otel_toolcheck.store.inbox import Inbox, InboxFile
from otel_toolcheck.store.set_aside import SetAside
from otel_toolcheck.text import count

# Listing the inbox must stay quick, however small its files are.
_MAX_FILES = 100_000
# Landing writes before it deletes, so an inbox that filled the disk could never be landed.
_RESERVE_BYTES = 256 * MIB
_RESERVE_SHARE_OF_A_SMALL_DISK = 0.1
_UNREADY_AFTER_FAILURE_SECONDS = 5
# Longer than a contract's query may hold the store by default.
_STUCK_AFTER_SECONDS = 60


class Piece(NamedTuple):
    """The content of one inbox file."""

    kind: str
    lines: bytes
    records: int


class Waiting(NamedTuple):
    files: int = 0
    records: int = 0
    size: int = 0


class Backlog:
    """The size of the inbox. It is measured periodically, as other processes change it; our writes count at once."""

    def __init__(self, inbox: Inbox, set_aside: SetAside, max_bytes: int) -> None:
        self._inbox = inbox
        self._set_aside = set_aside
        self._max_bytes = max_bytes
        self._counting = threading.Lock()
        self._room = 0
        self._failure = ""
        self._failed_until = 0.0
        self.waiting = Waiting()
        self.oldest_seconds = 0.0
        self.damaged_files = 0
        self.set_aside_traces = 0
        self._first: InboxFile | None = None  # landing goes oldest first, so it is stuck while this stays the same
        self._first_since = 0.0
        self._landing_failed = False

    def measure(self) -> None:
        files = self._inbox.files()
        folder = self._inbox.folder
        disk = shutil.disk_usage(folder if folder.exists() else folder.parent)
        reserve = min(_RESERVE_BYTES, int(disk.total * _RESERVE_SHARE_OF_A_SMALL_DISK))
        with self._counting:
            self.waiting = Waiting(len(files), sum(file.records for file in files), sum(file.size for file in files))
            self._room = disk.free - reserve if disk.total else self._max_bytes  # some mounts report no size
        self.damaged_files = len(self._inbox.damaged())
        self.set_aside_traces = len(self._set_aside.trace_ids())
        if (first := files[0] if files else None) != self._first:
            self._first_since, self._landing_failed = time.monotonic(), False
            self._first = first
        try:
            self.oldest_seconds = max(0.0, time.time() - files[0].path.stat().st_mtime) if files else 0.0
        except FileNotFoundError:  # it has just landed
            self.oldest_seconds = 0.0

    def obstacle(self) -> str | None:
        """Why nothing more should be added now."""
        if self._room <= 0:
            return "the disk is full, but for the room that landing needs"
        if self.waiting.size >= self._max_bytes or self.waiting.files >= _MAX_FILES:
            return f"landing is behind: the inbox holds {count(self.waiting.records, 'record')}"
        return None

    def note_failed_landing(self) -> None:
        self._landing_failed = True

    def why_stuck(self) -> str | None:
        """Why spans are not reaching the store, or None. The text is served without a token, so it holds no detail."""
        waits = f"the inbox holds {count(self.waiting.records, 'record')}"
        if self._first and self._landing_failed:
            return f"landing fails, and the log says why: {waits}"
        if self._first and (seconds := time.monotonic() - self._first_since) > _STUCK_AFTER_SECONDS:
            return f"landing has been stuck for {seconds:.0f} s: {waits}"
        return None

    def recent_failure(self) -> str | None:
        return self._failure if time.monotonic() < self._failed_until else None

    def add(self, piece: Piece) -> None:
        """Return once it is fsynced."""
        try:
            self._inbox.add_lines(*piece)
        except OSError as error:
            self._failure = f"the inbox cannot be written: {error.strerror or error}"
            self._failed_until = time.monotonic() + _UNREADY_AFTER_FAILURE_SECONDS
            raise Refusal(Reason.UNAVAILABLE, self._failure) from error
        self._failed_until = 0.0
        with self._counting:
            files, records, size = self.waiting
            self.waiting = Waiting(files + 1, records + piece.records, size + len(piece.lines))
            self._room -= len(piece.lines)
