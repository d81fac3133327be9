"""Removing old traces, and never a part of a run or of a conversation. It works on a full disk too."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.dialects import Reader
from otel_toolcheck.errors import StoreBusyError, ToolcheckError
from otel_toolcheck.sql import query
from otel_toolcheck.store import model, reserve, settings
from otel_toolcheck.store.access import land, writing
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.facts import reader_for
from otel_toolcheck.store.inbox import Inbox, InboxFile
from otel_toolcheck.store.paths import StorePath, store_path
from otel_toolcheck.store.rows import load_rows, scalar
from otel_toolcheck.store.salvage import read_records
from otel_toolcheck.store.set_aside import SetAside
from otel_toolcheck.store.shrinking import shrink
from otel_toolcheck.times import from_ns, now

_log = logging.getLogger(__name__)

_EXPIRED = "(SELECT trace_id FROM old_traces WHERE NOT needed)"
# No merging of row groups, and commits go straight to the file's free blocks, past the write-ahead log.
_WRITE_LITTLE = "SET max_vacuum_tasks = 0; SET checkpoint_threshold = '1B'; SET auto_checkpoint_skip_wal_threshold = 0"
_UNLANDED = {"trace_id": "VARCHAR", "conversation_id": "VARCHAR", "time": "TIMESTAMP", "arrived": "TIMESTAMP"}


@dataclass(frozen=True)
class Pruned:
    runs: int = 0
    spans: int = 0
    logs: int = 0
    spared_runs: int = 0  # old enough, but their conversations go on
    set_aside_traces: int = 0
    damaged_files: int = 0
    freed_bytes: int = field(default=0, compare=False)  # by which the file shrank, on a nearly full disk


def prune(db: StorePath | None, before: datetime, *, wait: float | None = None, dry_run: bool = False) -> Pruned:
    """Remove the traces that ended before a time (UTC). Raises StoreBusyError after `wait` seconds."""
    path = store_path(db)
    try:
        land(path, wait=wait)
    except StoreBusyError:
        raise
    except (ToolcheckError, OSError) as error:
        _log.info("pruning while spans wait in the inbox: %s", error)
    with writing(path, wait=wait) as connection:
        _note_unlanded(connection, path)
        idle_since = now() - settings.conversation_idle(connection)
        connection.execute(query("keep/old_traces"), {"before": before, "idle_since": idle_since})
        unlanded = connection.execute(f"SELECT DISTINCT trace_id FROM unlanded WHERE trace_id IN {_EXPIRED}").fetchall()
        damaged = [file for file in Inbox(path).damaged() if file.is_file() and _written(file) < before]
        pruned = Pruned(
            _count(connection, "runs", _EXPIRED),
            _count(connection, "spans", _EXPIRED),
            _count(connection, "log_events", _EXPIRED),
            _count(connection, "runs", "(SELECT trace_id FROM old_traces WHERE needed)"),
            len(unlanded),
            len(damaged),
        )
        if dry_run:
            return pruned
        size = path.stat().st_size
        if is_nearly_full := reserve.spare_bytes(path) < 0:
            reserve.release(path)
            connection.execute(_WRITE_LITTLE)
        with transaction(connection):
            if last := scalar(connection, f"SELECT max(end_time) FROM runs WHERE trace_id IN {_EXPIRED}"):
                settings.note_pruned(connection, last)
            delete_traces(connection, _EXPIRED)
        # Only now, or a crash would leave the stored part of a trace with nothing to say that more is missing.
        for (trace_id,) in unlanded:
            SetAside(path).remove(trace_id)
        for file in damaged:
            file.unlink(missing_ok=True)
        connection.execute("CHECKPOINT")
        if not is_nearly_full:
            return pruned
        waiting = sum(file.size for file in Inbox(path).files())
        shrink(connection, path, lambda: reserve.spare_bytes(path) >= reserve.missing_bytes(path) + waiting)
        return replace(pruned, freed_bytes=max(0, size - path.stat().st_size))


def _note_unlanded(connection: Connection, path: Path) -> None:
    """Fill the temporary table `unlanded` with the traces that wait or were set aside, and their conversations."""
    reader, aside = reader_for(settings.read(connection)), SetAside(path)
    never_old = datetime.max  # noqa: DTZ901
    rows = [(*pair, never_old, never_old) for pair in _conversations(reader, Inbox(path).files())]
    for trace in aside.traces():
        files = aside.records(trace.trace_id).files()
        arrived = max([trace.since, *(_written(file.path) for file in files)])
        ended = from_ns(trace.end_ns) if trace.end_ns else arrived
        rows += [(*pair, ended, arrived) for pair in {(trace.trace_id, None), *_conversations(reader, files)}]
    load_rows(connection, "unlanded", _UNLANDED, [dict(zip(_UNLANDED, row, strict=True)) for row in rows])


def _conversations(reader: Reader, files: Iterable[InboxFile]) -> set[tuple[str, str | None]]:
    """The pairs of trace id and conversation id in these files."""
    found: set[tuple[str, str | None]] = set()
    for file in files:
        for piece in read_records(file):
            found |= {(log.trace_id, None) for log in piece.logs}
            for span, facts in zip(piece.spans, reader.read_all(piece.spans), strict=True):
                found.add((span.trace_id, facts.conversation_id))
    return found


def _written(file: Path) -> datetime:
    """When an inbox file was added, which its name tells."""
    ns = file.name.partition("-")[0]
    return from_ns(int(ns) if ns.isdecimal() else file.stat().st_mtime_ns)


def _count(connection: Connection, table: str, traces: str) -> int:
    return int(scalar(connection, f"SELECT count(*) FROM {table} WHERE trace_id IN {traces}"))


def delete_traces(connection: Connection, traces: str) -> None:
    """Remove from every table the traces that the subquery `traces` selects. Call it in a transaction."""
    # Findings quote arguments, and both tables grow with every run.
    for table in (*model.TABLES, "verdicts", "findings"):
        connection.execute(f"DELETE FROM {table} WHERE run_id[:32] IN {traces}")
    for table in model.TRACE_TABLES:
        connection.execute(f"DELETE FROM {table} WHERE trace_id IN {traces}")
    connection.execute(f"DELETE FROM traces WHERE trace_id IN (SELECT trace_id::UUID FROM {traces})")
    connection.execute(query("keep/unused_definitions"))
