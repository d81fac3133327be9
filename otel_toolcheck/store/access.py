"""Opening a store to read or write it. Hold a connection only while you work: nobody can land spans meanwhile."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.errors import StoreBusyError, ToolcheckError
from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.store import batches, connections, landing, locks, reserve, schema
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.landing import Landed
from otel_toolcheck.store.paths import StorePath, store_path
from otel_toolcheck.store.read_ahead import read_ahead
from otel_toolcheck.text import count

_log = logging.getLogger(__name__)

# A reader would rather read what is there than queue for long behind other readers.
_LAND_WAIT_SECONDS = 2.0


@contextlib.contextmanager
def writing(db: StorePath | None, *, wait: float | None = None) -> Iterator[Connection]:
    """The store for this caller alone, created or migrated if need be. Raises StoreBusyError after `wait` seconds."""
    path = store_path(db)
    if not path.exists():
        with connections.created(path) as connection:
            schema.bring_up_to_date(connection, path)
    wait = connections.default_wait() if wait is None else wait
    with connections.opened(path, write=True, files=True, wait=wait) as connection:
        schema.bring_up_to_date(connection, path)
        yield connection
        reserve.top_up(path)


def land(db: StorePath | None, *, wait: float | None = None) -> Landed:
    """Move what waits in the inbox into the store. Raises StoreBusyError or ToolcheckError; the rest still waits."""
    return sum(landings(db, wait=wait), Landed())


def landings(db: StorePath | None, *, wait: float | None = None, if_idle: bool = False) -> Iterator[Landed]:
    """As land, a transaction at a time. The store is let go between them.

    With `if_idle`, it raises StoreBusyError at once if another process has the store or asks for it.
    """
    path, inbox = store_path(db), Inbox(db)
    wanted = partial(locks.is_wanted, path)

    def between_steps() -> None:
        if if_idle and wanted():
            raise StoreBusyError(f"{path} is wanted by another process")

    files = inbox.files()
    behind = sum(file.size for file in files) > batches.BATCH_BYTES / 2
    # A batch is read before the store is taken. If another process lands it first, its spans are duplicates.
    with contextlib.closing(read_ahead(batches.read_inbox(files))) as prepared:
        for first in prepared:
            with writing(path, wait=0 if if_idle else wait) as connection:
                if behind:  # merging row groups can wait for a quieter time
                    connection.execute("SET max_vacuum_tasks = 0")
                taken = chain([first], prepared)
                landed = batches.add_several(connection, path, taken, enough=wanted, between_steps=between_steps)
            yield landed


@contextlib.contextmanager
def reading(db: StorePath | None, *, land_first: bool = True, files: bool = False) -> Iterator[Connection]:
    """A read-only connection. It can make temporary tables; its SQL reaches no file unless `files` is set."""
    path = store_path(db)
    behind = _try_landing(path) if land_first else None
    if not path.exists():
        raise behind or ToolcheckError(
            f"there is no store at {path}: name one with --db, load traces with `toolcheck import`, "
            "or try `toolcheck demo`"
        )
    for migrate in (False, True):
        if migrate:
            with writing(path):
                pass
        with connections.opened(path, write=False, files=files, wait=connections.default_wait()) as connection:
            if migrate or schema.is_current(connection, path):
                if behind and (waiting := Inbox(path).waiting()):
                    _log.warning(
                        "still waiting in the inbox, and not read here: %s (%s)", count(waiting, "span"), behind
                    )
                yield connection
                return


def _try_landing(path: Path) -> Exception | None:
    try:
        land(path, wait=min(_LAND_WAIT_SECONDS, connections.default_wait()))
    except StoreBusyError as busy:
        return busy
    except (ToolcheckError, OSError) as error:  # such as a reader with no right to write
        return error
    return None


def in_memory(spans: Sequence[Span] = (), logs: Sequence[LogEvent] = ()) -> Connection:
    """A private store that lives as long as its connection, and whose SQL reaches no file. Close it when done."""
    configuration = connections.configuration(files=False) | {"threads": 1}
    connection = connections.prepare(duckdb.connect(":memory:", config=configuration))
    schema.bring_up_to_date(connection, Path(":memory:"))
    if spans or logs:
        landing.add(connection, spans, logs)
    return connection
