"""Landing: from the inbox into the tables, in one transaction, skipping what is already there."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.sql import query
from otel_toolcheck.store import model, settings
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.facts import FactTables
from otel_toolcheck.store.inbox import Inbox, InboxFile
from otel_toolcheck.store.rows import encode_lines, run, scalar, with_lines
from otel_toolcheck.store.salvage import Record, read_records
from otel_toolcheck.times import now

_log = logging.getLogger(__name__)

# How much of the inbox one transaction takes. It bounds memory, and how long others wait for the store.
BATCH_BYTES = 24 << 20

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


class Prepared(NamedTuple):
    spans: list[Span]
    logs: list[LogEvent]
    span_lines: bytes
    facts: FactTables
    offered: int  # spans, repeats included


class Batch(NamedTuple):
    records: Prepared
    files: list[tuple[InboxFile, str | None]]  # each with what is wrong with it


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


def read_batch(files: Sequence[InboxFile]) -> Batch:
    spans: list[Span] = []
    logs: list[LogEvent] = []
    read = []
    for file in files:
        with contextlib.suppress(FileNotFoundError):  # another process landed it
            fault = read_records(file, Span, spans) if file.kind == "spans" else read_records(file, LogEvent, logs)
            read.append((file, fault))
    return Batch(prepare(spans, logs), read)


def land_batch(connection: Connection, inbox: Inbox, batch: Batch, between_steps: Callable[[], None]) -> Landed:
    landed = add_prepared(connection, batch.records, between_steps)
    # A crash before this point leaves the files to land again, as duplicates.
    for file, fault in batch.files:
        with contextlib.suppress(FileNotFoundError):
            if fault is None:
                file.path.unlink()
            else:
                kept = inbox.set_aside(file)
                _log.warning("a damaged inbox file was set aside as %s: %s", kept, fault)
                landed += Landed(damaged=(kept,))
    inbox.sweep()
    return landed


def add(connection: Connection, spans: Sequence[Span], logs: Sequence[LogEvent] = ()) -> Landed:
    """Store what is new, and derive the model afresh for the traces that it touches."""
    return add_prepared(connection, prepare(spans, logs))


def prepare(spans: Sequence[Span], logs: Sequence[LogEvent] = ()) -> Prepared:
    """The part of a landing that needs no store, done as if every trace were new."""
    distinct_spans, distinct_logs = _unknown_spans(spans, ()), _unknown_logs(logs, ())
    facts = FactTables(_last_settings).add(distinct_spans, distinct_logs)
    return Prepared(distinct_spans, distinct_logs, encode_lines(distinct_spans), facts, len(spans))


def add_prepared(
    connection: Connection, prepared: Prepared, between_steps: Callable[[], None] = lambda: None
) -> Landed:
    """`between_steps` may raise, to undo the landing."""
    spans, logs, span_lines, facts, offered = prepared
    if not spans and not logs:
        return Landed()
    with transaction(connection):
        chosen = settings.read(connection)
        _last_settings.update(chosen)
        if not facts.obeys(chosen):
            facts = FactTables(chosen).add(spans, logs)
        landed_at = _next_landing_time(connection, chosen.get("landed_at"))
        if since := _note_arrivals(connection, _traces(spans, logs), landed_at):
            old_spans, old_logs = model.stored(connection, since)
            known = _traces(old_spans, old_logs)
            spans, logs = _unknown_spans(spans, old_spans), _unknown_logs(logs, old_logs)
            changed = _traces(spans, logs)
            if not changed:
                connection.execute("DROP TABLE temp.arrivals")
                return Landed(duplicates=offered)
            if len(spans) < len(prepared.spans):
                span_lines = encode_lines(spans)
            facts.discard(known)
            grown = known & changed
            facts.add(_of(grown, old_spans + spans), _of(grown, old_logs + logs))
            if grown != known:
                _note_arrivals(connection, changed, landed_at)
            model.forget(connection, since)
        _insert(connection, "spans", _SPAN_COLUMNS, span_lines, landed_at)
        _insert(connection, "log_events", _LOG_COLUMNS, encode_lines(logs), landed_at)
        run(connection, "INSERT INTO traces SELECT trace_id::UUID, landed_at FROM arrivals WHERE is_new")
        model.derive(connection, facts, between_steps)
    return Landed(len(spans), offered - len(spans), len(logs))


def _traces(spans: Sequence[Span], logs: Sequence[LogEvent]) -> set[str]:
    return {span.trace_id for span in spans} | {log.trace_id for log in logs}


def _of(trace_ids: set[str], records: list[Record]) -> list[Record]:
    return [record for record in records if record.trace_id in trace_ids]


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


def _unknown_spans(spans: Sequence[Span], known: Sequence[Span]) -> list[Span]:
    seen = {span.trace_id + span.span_id for span in known}
    new = []
    for span in spans:
        key = span.trace_id + span.span_id
        if key not in seen:
            seen.add(key)
            new.append(span)
    return new


def _unknown_logs(logs: Sequence[LogEvent], known: Sequence[LogEvent]) -> list[LogEvent]:
    """A log record has no id, so it is known by all that it holds."""
    encode = msgspec.json.Encoder(order="sorted").encode
    seen = set(map(encode, known))
    return [log for key, log in {encode(log): log for log in logs}.items() if key not in seen]


def _insert(connection: Connection, table: str, columns: dict[str, str], lines: bytes, landed_at: datetime) -> None:
    if lines:
        with_lines(connection, query(f"store/insert_{table}"), columns, lines, {"landed_at": landed_at})
