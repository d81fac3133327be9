"""Opening the DuckDB file: briefly, in turn, and with a clear error when that fails."""

import contextlib
import os
import re
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.errors import StoreBusyError, ToolcheckError
from otel_toolcheck.store import locks
from otel_toolcheck.store.paths import PRIVATE
from otel_toolcheck.times import parse_duration

_HOLDER = re.compile(r"(?:held|open) in\s+(.+?\(PID \d+\))", re.DOTALL)
_GIVE_WAY_SECONDS = 1.0


def default_wait() -> float:
    """How many seconds a command waits for the store."""
    return parse_duration(os.environ.get("TOOLCHECK_WAIT", "30s"), "TOOLCHECK_WAIT").total_seconds()


def configuration(*, files: bool) -> dict[str, Any]:
    return {
        "autoinstall_known_extensions": False,
        "enable_external_access": files,
        "memory_limit": os.environ.get("TOOLCHECK_MEMORY", "1500MB"),
    }


def prepare(connection: Connection) -> Connection:
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


@contextlib.contextmanager
def opened(path: Path, *, write: bool, files: bool, wait: float) -> Iterator[Connection]:
    """A connection to an existing file. Without `files`, its SQL can reach nothing but the store."""
    deadline = time.monotonic() + wait
    locks.give_way(path, min(wait, _GIVE_WAY_SECONDS))
    # Connections in one process share one DuckDB instance, and so must agree on its configuration.
    with locks.thread_lock(path, exclusive=write or files, wait=wait):
        connection = _connect(path, write, files, deadline)
        try:
            yield prepare(connection)
        except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
            raise ToolcheckError(f"{path}: {error}") from error
        except duckdb.OutOfMemoryException as error:
            reason = str(error).splitlines()[0]
            raise ToolcheckError(f"{path}: {reason}; allow more with TOOLCHECK_MEMORY, such as 4GB") from error
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # what DuckDB makes of any exception from a signal handler
                raise KeyboardInterrupt from None
            raise
        finally:
            connection.close()


def _connect(path: Path, write: bool, files: bool, deadline: float) -> Connection:
    config = configuration(files=files)
    if write:  # a landing keeps one core busy with the next batch
        config["threads"] = max(1, (os.cpu_count() or 1) - 1)
        # Closing checkpoints anyway, so a large commit need not go through the write-ahead log first.
        config["checkpoint_threshold"] = "1MB"
        # A merge of row groups can take seconds, so those that a backlog left are done one at a time.
        config["max_vacuum_tasks"] = 1
    waited = False
    while True:
        file = _file_id(path)
        try:
            connection = duckdb.connect(str(path), read_only=not write, config=config)
        except duckdb.Error as error:
            holder = _holder(error)
            if holder is None:
                raise ToolcheckError(f"cannot open the store {path}: {error}") from None
            if time.monotonic() >= deadline:
                raise StoreBusyError(f"{path} is held by {holder}") from None
            locks.mark_wanted(path)
            waited = True
            time.sleep(locks.RETRY_SECONDS)
        else:
            if file not in (None, _file_id(path)):  # a compaction replaced it, and we may hold the old one
                connection.close()
                continue
            if waited:
                locks.unmark_wanted(path)
            return connection


def _file_id(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


def _holder(error: duckdb.Error) -> str | None:
    text = str(error)
    if named := _HOLDER.search(text):
        return named[1]
    if isinstance(error, duckdb.ConnectionException | duckdb.ResourceInUseException):
        return f"another DuckDB connection in this process (PID {os.getpid()})"
    return "another process" if "Could not set lock" in text else None


@contextlib.contextmanager
def created(path: Path) -> Iterator[Connection]:
    """A connection to a new file that takes its name only when whole, so a crash never leaves half a store."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{secrets.token_hex(6)}.new")
    try:
        with opened(draft, write=True, files=False, wait=0) as connection:
            with contextlib.suppress(OSError):  # a file system without permissions
                draft.chmod(PRIVATE)
            yield connection
            connection.execute("CHECKPOINT")
        try:
            os.link(draft, path)
        except FileExistsError:
            pass  # another process made it first
        except OSError:  # a file system without hard links
            if not path.exists():
                draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)
        Path(f"{draft}.wal").unlink(missing_ok=True)


@contextlib.contextmanager
def transaction(connection: Connection, *, keep: bool = True) -> Iterator[None]:
    connection.execute("BEGIN")
    try:
        yield
    except BaseException:
        with contextlib.suppress(duckdb.Error):
            connection.execute("ROLLBACK")
        raise
    connection.execute("COMMIT" if keep else "ROLLBACK")
