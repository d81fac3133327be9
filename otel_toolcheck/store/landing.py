"""Landing: from the inbox into the tables, in one transaction, skipping what is already there."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.sql import query
from otel_toolcheck.store import model, settings
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.inbox import Inbox, InboxFile
from otel_toolcheck.store.lines import Lines
from otel_toolcheck.store.prepared import Prepared
from otel_toolcheck.store.rows import encode_lines, run, scalar, with_lines
from otel_toolcheck.store.salvage import read_records
from otel_toolcheck.times import now

_log = logging.getLogger(__name__)

# How much of the inbox is read at once. It bounds memory, and how long others wait for the store.
BATCH_BYTES = 32 << 20
# DuckDB stores what a transaction adds as a row group, and compresses it over again unless it is nearly this full.
_ROW_GROUP_ROWS = 122_880
_TRANSACTION_BYTES = 128 << 20

_SPAN_COLUMNS = {
    name: "JSON" if name in ("attributes", "events", "links", "resource", "scope_attributes") else "VARCHAR"
    for name in Span.__struct_fields__
} | dict.fromkeys(
    ("kind", "start_ns", "end_ns", "status_code", "flags", "dropped_attributes", "dropped_events", "dropped_links"),
    "BIGINT",
)
_LOG_COLUMNS = dict.fromkeys(("trace_id", "span_id", "name"), "VARCHAR") | {
    "time_ns": "BIGINT",
    "body": "JSON",
    "attributes": "JSON",
}

# A guess at the store's settings before it is open. A wrong one only means that the spans are read again.
_last_settings = dict(settings.DEFAULTS)


@dataclass(frozen=True)
class Landed:
    spans: int = 0
    duplicates: int = 0
    logs: int = 0
    damaged: tuple[Path, ...] = ()

    def __add__(self, other: Self) -> "Landed":
        return Landed(
            self.spans + other.spans,
            self.duplicates + other.duplicates,
            self.logs + other.logs,
            self.damaged + other.damaged,
        )


def in_batches(files: Sequence[InboxFile]) -> list[list[InboxFile]]:
    batches: list[list[InboxFile]] = []
    room = 0
    for file in files:
        if file.size > room or not batches:
            batches.append([])
            room = BATCH_BYTES
        batches[-1].append(file)
        room -= file.size
    return batches


def read_batch(files: Sequence[InboxFile]) -> Prepared:
    prepared = begin()
    for file in files:
        with contextlib.suppress(FileNotFoundError):  # another process landed it
            spans: list[Span] = []
            logs: list[LogEvent] = []
            fault = read_records(file, Span, spans) if file.kind == "spans" else read_records(file, LogEvent, logs)
            prepared.add(spans, logs).files.append((file, fault))
    return prepared.finish()


def begin() -> Prepared:
    return Prepared(_last_settings)


def add(connection: Connection, spans: Sequence[Span], logs: Sequence[LogEvent] = ()) -> Landed:
    """Store what is new, and derive the model afresh for the traces that it touches."""
    with transaction(connection):
        return _add(connection, begin().add(spans, logs).finish(), lambda: None)


def add_several(
    connection: Connection,
    inbox: Inbox,
    batches: Iterator[Prepared],
    *,
    enough: Callable[[], bool],
    between_steps: Callable[[], None] = lambda: None,
) -> Landed:
    """Add as many batches as suit one transaction, or until `enough` says so. `between_steps` may raise, to undo it."""
    landed, size, files = Landed(), 0, []
    with transaction(connection):
        for batch in batches:
            landed += _add(connection, batch, between_steps)
            size += batch.span_lines.size
            files += batch.files
            # The next batch is taken to be like this one.
            full = landed.spans + batch.spans > _ROW_GROUP_ROWS or size + batch.span_lines.size > _TRANSACTION_BYTES
            if full or enough():
                break
    # A crash before this point leaves the files to land again, as duplicates.
    return landed + Landed(damaged=tuple(_remove(inbox, files)))


def _remove(inbox: Inbox, files: Sequence[tuple[InboxFile, str | None]]) -> Iterator[Path]:
    """Yields where the damaged ones are kept."""
    for file, fault in files:
        with contextlib.suppress(FileNotFoundError):
            if fault is None:
                file.path.unlink()
            else:
                kept = inbox.keep_as_damaged(file)
                _log.warning("a damaged inbox file was set aside as %s: %s", kept, fault)
                yield kept
    inbox.sweep()


def _add(connection: Connection, prepared: Prepared, between_steps: Callable[[], None]) -> Landed:
    if not prepared.records:
        return Landed()
    chosen = settings.read(connection)
    _last_settings.update(chosen)
    prepared.obey(chosen)
    landed_at = _next_landing_time(connection, chosen.get("landed_at"))
    if since := _note_arrivals(connection, touched := prepared.traces(), landed_at):
        prepared.join(*model.stored(connection, since))
        if not prepared.records:
            connection.execute("DROP TABLE temp.arrivals")
            return Landed(duplicates=prepared.offered)
        if (changed := prepared.traces()) != touched:
            _note_arrivals(connection, changed, landed_at)
        model.forget(connection, since)
    _insert(connection, "spans", _SPAN_COLUMNS, prepared.span_lines, landed_at)
    _insert(connection, "log_events", _LOG_COLUMNS, Lines(encode_lines(prepared.logs)), landed_at)
    run(connection, "INSERT INTO traces SELECT trace_id::UUID, landed_at FROM arrivals WHERE is_new")
    model.derive(connection, prepared.facts, between_steps)
    return Landed(prepared.spans, prepared.offered - prepared.spans, len(prepared.logs))


def _next_landing_time(connection: Connection, last: str | None) -> datetime:
    """Later than every landing before it, whatever the clock does."""
    time = max(now(), datetime.fromisoformat(last) + timedelta(microseconds=1)) if last else now()
    settings.put(connection, "landed_at", time.isoformat())
    return time


def _note_arrivals(connection: Connection, trace_ids: set[str], landed_at: datetime) -> datetime | None:
    """Fill `arrivals`, and return when the oldest of these traces was first seen, if any was."""
    run(connection, query("store/note_arrivals"), {"trace_ids": ",".join(trace_ids), "landed_at": landed_at})
    since: datetime | None = scalar(connection, "SELECT min(first_landed_at) FROM arrivals")
    return since


def _insert(connection: Connection, table: str, columns: dict[str, str], lines: Lines, landed_at: datetime) -> None:
    if lines.size:
        with_lines(connection, query(f"store/insert_{table}"), columns, lines, {"landed_at": landed_at})
