"""The watch's checkpoint, kept in the store so that a restart resumes from it."""

import contextlib
import os
import sys
from collections.abc import Iterator
from datetime import datetime

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift.plan import EPOCH
from otel_toolcheck.errors import StoreBusyError
from otel_toolcheck.store import settings
from otel_toolcheck.store.paths import StorePath, inbox_path, store_path

_KEY = "watch_progress_1"


class Progress(msgspec.Struct):
    """Stored as JSON: the names of the fields are a stored format."""

    contracts: str = ""  # a fingerprint of those that the stored verdicts come from
    landed: datetime = EPOCH  # runs that landed up to here, and had settled by `settled`, are judged
    settled: datetime = EPOCH
    quiet: datetime = EPOCH  # conversations quiet since before this were judged as ended
    alerted: datetime | None = None  # verdicts up to here were considered for alerts; None after judging anew
    first_window: datetime | None = None  # where drift was first looked for: earlier windows are history
    last_window: datetime | None = None
    stopped: dict[str, str] = {}  # the contracts whose SQL had to be stopped, and why
    stopped_at: datetime = EPOCH
    stopped_from: datetime = EPOCH  # runs that landed after this lack those contracts' verdicts
    succeeded: datetime | None = None


def read(connection: Connection) -> Progress:
    return msgspec.json.decode(settings.read(connection).get(_KEY, "{}"), type=Progress)


def write(connection: Connection, progress: Progress) -> None:
    settings.put(connection, _KEY, msgspec.json.encode(progress).decode())


def last_landing(connection: Connection) -> datetime:
    landed = settings.read(connection).get("landed_at")
    return datetime.fromisoformat(landed) if landed else EPOCH


@contextlib.contextmanager
def only_watch(db: StorePath | None) -> Iterator[None]:
    """Keep out a second watch, such as a cron job that overlaps the last. The system frees the lock after a crash."""
    folder = inbox_path(db)
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder / "watch.lock", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise StoreBusyError(f"another watch is at work on {store_path(db)}") from None
        yield
    finally:
        os.close(descriptor)
