"""The watch's checkpoint, kept in the store so that a restart resumes from it."""

import contextlib
import os
import sys
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift.plan import EPOCH
from otel_toolcheck.errors import StoreBusyError
from otel_toolcheck.store import settings
from otel_toolcheck.store.paths import StorePath, inbox_path, store_path
from otel_toolcheck.watch.checkpoints import Checkpoint

_KEY = "watch_progress_1"


class LastConfig(msgspec.Struct):
    """What a round with no config needs of the last one. It holds no address."""

    file: str | None
    settings: dict[str, Any]  # as in the file
    targets: list[str]
    has_sources: bool
    health: dict[str, str] | None  # the level of each check; None if waivers bear on them


class Progress(msgspec.Struct):
    """Stored as JSON: the names of the fields are a stored format."""

    checkpoints: dict[str, Checkpoint] = {}  # by contract; none for the verdicts of a store of schema 2
    settled: datetime = EPOCH  # the last round judged the runs that had ended by then
    alerted: datetime | None = None  # when alerts were last reviewed
    first_window: datetime | None = None  # where drift was first looked for: earlier windows are history
    last_window: datetime | None = None
    succeeded: datetime | None = None
    last_config: LastConfig | None = None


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
