"""How much of its host's disk a service may use for the inbox."""

import contextlib
import math
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.store.inbox import Inbox

_MB = 2**20
_DEFAULT_MAX_BYTES = 1024 * _MB
_DEFAULT_MIN_FREE_BYTES = 256 * _MB
_MIN_FREE_SHARE_OF_A_SMALL_DISK = 0.1
# The last of the room is kept for the notes that say which traces lost spans.
_ROOM_FOR_NOTES = _MB
# What even the smallest file takes of a disk.
_BLOCK_BYTES = 4096
# Each process fills only this share of the room before it measures again, as other processes write too.
_SHARE_BETWEEN_MEASUREMENTS = 1 / 16
# Measuring lists every file, so the next measurement waits this many times as long as the last one took.
_PAUSE_FACTOR = 50


class InboxFullError(OSError):
    pass


class Quota(NamedTuple):
    max_bytes: int
    min_free_bytes: int | None  # None: the default, which is less on a small disk


def quota(max_inbox_mb: float | None = None, min_free_mb: float | None = None) -> Quota:
    """From the arguments, else the environment, else the defaults. Raises ToolcheckError for a bad value."""
    most = _bytes("max_inbox_mb", max_inbox_mb)
    if most == 0:
        raise ToolcheckError("max_inbox_mb (TOOLCHECK_MAX_INBOX_MB) is 0, which leaves no room for any span")
    return Quota(most or _DEFAULT_MAX_BYTES, _bytes("min_free_mb", min_free_mb))


def default_min_free(disk_bytes: int) -> int:
    """How many bytes an inbox leaves free on a disk of this size."""
    return min(_DEFAULT_MIN_FREE_BYTES, int(disk_bytes * _MIN_FREE_SHARE_OF_A_SMALL_DISK))


def _bytes(name: str, given: float | None) -> int | None:
    variable = f"TOOLCHECK_{name.upper()}"
    name, value = (variable, os.environ.get(variable) or None) if given is None else (name, given)
    if value is None:
        return None
    with contextlib.suppress(TypeError, ValueError):
        if 0 <= (size := float(value) * _MB) < math.inf:
            return math.ceil(size)
    raise ToolcheckError(f"{name} is {value!r}: it must be a number of megabytes")


class CappedInbox:
    """Adds to a store's inbox while it is under its cap and enough of the disk is free."""

    def __init__(self, db: Path, quota: Quota) -> None:
        self._inbox = Inbox(db)
        self.folder = self._inbox.folder
        self._quota = quota
        self._measured = 0
        self._written = 0  # since it was measured
        self._measure_at = 0.0

    def add(self, spans: Sequence[Span], *, notes: bool = False, sync: bool = True) -> Path | None:
        """As Inbox.add_lines, but raises InboxFullError when there is no room. `notes` may take the last of it."""
        if not spans:
            return None
        spare = 0 if notes else min(_ROOM_FOR_NOTES, self._quota.max_bytes // 16)
        lines = msgspec.json.Encoder().encode_lines(spans)
        size = max(len(lines), _BLOCK_BYTES)
        self._check_cap(size, self._quota.max_bytes - spare)
        self._check_free_space(size + spare)
        file = self._inbox.add_lines("spans", lines, len(spans), sync)
        self._written += size
        return file

    def _check_cap(self, size: int, cap: int) -> None:
        fits = self._measured + self._written + size <= cap
        has_used_its_share = self._written + size > (cap - self._measured) * _SHARE_BETWEEN_MEASUREMENTS
        if (fits and has_used_its_share) or time.monotonic() >= self._measure_at:
            started = time.thread_time()
            self._measured, self._written = _size_of(self.folder), 0
            self._measure_at = time.monotonic() + (time.thread_time() - started) * _PAUSE_FACTOR
        used = self._measured + self._written
        # An empty inbox takes anything, or a batch larger than the cap would hold up all behind it for ever.
        if used and used + size > cap:
            raise InboxFullError(
                f"the inbox has reached its cap of {self._quota.max_bytes / _MB:g} MB (TOOLCHECK_MAX_INBOX_MB)"
            )

    def _check_free_space(self, size: int) -> None:
        folder = self.folder
        while not folder.exists():
            folder = folder.parent
        disk, min_free = shutil.disk_usage(folder), self._quota.min_free_bytes
        if min_free is None:
            min_free = default_min_free(disk.total)
        if disk.total and disk.free - size < min_free:  # some mounts report no size
            raise InboxFullError(f"the disk is down to its reserve of {min_free / _MB:.0f} MB (TOOLCHECK_MIN_FREE_MB)")


def _size_of(folder: str | Path) -> int:
    """Of all that is under it: what waits, what is half written, what is damaged and what is set aside."""
    size = 0
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                size += _size_of(entry.path)
            else:
                with contextlib.suppress(FileNotFoundError):  # landed meanwhile
                    size += max(entry.stat(follow_symlinks=False).st_size, _BLOCK_BYTES)
    return size
