"""Rewriting the store into a new file, which holds no free space and no byte of a deleted row."""

import contextlib
import os
import shutil
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.store import connections, reserve, settings
from otel_toolcheck.store.inbox import sync_folder
from otel_toolcheck.store.rows import scalar


def compact(connection: Connection, path: Path) -> int:
    """Closes the connection, and returns the bytes saved. A crash leaves the old file or the new one, whole."""
    draft = path.with_name(f"{path.name}.compacting")
    connection.execute("CHECKPOINT")  # the old file's write-ahead log must not outlive it
    before = path.stat()
    _remove(draft)
    try:
        _copy(connection, draft)
        shutil.copymode(path, draft)
        with contextlib.suppress(OSError, AttributeError):  # such as root compacting a service's store
            os.chown(draft, before.st_uid, before.st_gid)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        # The new file stays locked until the old one is closed, since closing removes any log of that name.
        with connections.opened(draft, write=True, files=False, wait=0):
            draft.replace(path)
            sync_folder(path.parent)
            connection.close()
    finally:
        _remove(draft)
    reserve.release(path)  # it grows again to suit the new size
    return max(0, before.st_size - path.stat().st_size)


def _copy(connection: Connection, draft: Path) -> None:
    store = scalar(connection, "SELECT current_database()").replace('"', '""')
    with connections.created(draft):  # as private as any new store
        pass
    connection.execute("ATTACH '{}' AS toolcheck_draft".format(str(draft).replace("'", "''")))
    connection.execute(f'COPY FROM DATABASE "{store}" TO toolcheck_draft')
    connection.execute("UPDATE toolcheck_draft.settings SET value = 'done' WHERE key = ?", [settings.ERASURE])
    connection.execute("CHECKPOINT toolcheck_draft; DETACH toolcheck_draft")


def _remove(draft: Path) -> None:
    draft.unlink(missing_ok=True)
    Path(f"{draft}.wal").unlink(missing_ok=True)
