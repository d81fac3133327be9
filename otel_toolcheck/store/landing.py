"""Landing: adding records to the tables, skipping what is already there, and refreshing the traces that they touch."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.sql import query
from otel_toolcheck.store import model, rereading, settings
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.facts import NewFacts
from otel_toolcheck.store.limits import Limits
from otel_toolcheck.store.lines import Lines
from otel_toolcheck.store.prepared import Prepared
from otel_toolcheck.store.rows import encode_lines, run, scalar, with_lines
from otel_toolcheck.times import now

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

# zstd finds a replayed history only if the span that it repeats is near, so large spans are stored by trace.
_SORT_FROM_SPAN_BYTES = 8 << 10

# A guess at the store's settings before it is open. A wrong one only means that the spans are read again.
_last_settings = dict(settings.DEFAULTS)


@dataclass(frozen=True)
class Landed:
    spans: int = 0
    duplicates: int = 0
    logs: int = 0
    damaged: tuple[Path, ...] = ()
    set_aside: int = 0  # spans and log events
    erased: int = 0  # spans and log events that were dropped, as their trace was forgotten

    def __add__(self, other: Self) -> "Landed":
        return Landed(
            self.spans + other.spans,
            self.duplicates + other.duplicates,
            self.logs + other.logs,
            self.damaged + other.damaged,
            self.set_aside + other.set_aside,
            self.erased + other.erased,
        )


def begin() -> Prepared:
    """An empty batch."""
    return Prepared(_last_settings)


def add(connection: Connection, spans: Sequence[Span], logs: Sequence[LogEvent] = ()) -> Landed:
    """Store what is new, in a transaction of its own. Raises TracesRefusedError if a trace is too large."""
    with transaction(connection):
        return add_prepared(connection, begin().add(spans, logs))


def add_prepared(connection: Connection, offered: Prepared, between_steps: Callable[[], None] = lambda: None) -> Landed:
    """As add, in the caller's transaction. `between_steps` may raise, to stop it."""
    if not offered.records:
        return Landed()
    chosen = settings.read(connection)
    _last_settings.update(chosen)
    touched = offered.traces()
    if settings.ERASURE in chosen and (forgotten := _forgotten(connection, touched)):
        rest = offered.of_traces(touched - forgotten)
        dropped = Landed(
            duplicates=offered.duplicates + offered.spans - rest.spans, erased=offered.records - rest.records
        )
        # Read anew, or the resources and tool definitions of the dropped spans would be stored.
        return dropped + add_prepared(connection, begin().add(rest.decoded_spans(), rest.logs), between_steps)
    if large := [record for record in offered.large_records if record[0] in touched]:
        Limits.of(connection).check_records(large)
    landed_at = next_landing_time(connection, chosen)
    since = note_touched(connection, touched, landed_at)
    new = _without_known(connection, offered.with_settings(chosen), since if since < landed_at else None)
    landed = Landed(new.spans, offered.duplicates + offered.spans - new.spans, len(new.logs))
    if not new.records:
        connection.execute("DROP TABLE temp.touched")
        return landed
    if new.records < offered.records:
        since = note_touched(connection, new.traces(), landed_at)
    _insert_records(connection, new, landed_at)
    run(connection, "INSERT INTO traces SELECT trace_id::UUID, landed_at FROM touched WHERE is_new")
    new.facts.insert(connection, landed_at)
    if new.logs or since < landed_at:
        _read_with_log_events(connection, chosen, since, landed_at)
    model.refresh(connection, since, between_steps)
    return landed


def _forgotten(connection: Connection, trace_ids: set[str]) -> set[str]:
    find = "SELECT trace_id FROM forgotten_traces WHERE trace_id IN (SELECT unnest(string_split(?, ',')))"
    return {row[0] for row in run(connection, find, [",".join(trace_ids)]).fetchall()}


def next_landing_time(connection: Connection, chosen: dict[str, str]) -> datetime:
    """Later than every landing before it, whatever the clock does."""
    last = chosen.get("landed_at")
    time = max(now(), datetime.fromisoformat(last) + timedelta(microseconds=1)) if last else now()
    settings.put(connection, "landed_at", time.isoformat())
    return time


def note_touched(connection: Connection, trace_ids: Collection[str], landed_at: datetime) -> datetime:
    """Fill the temporary table `touched`, and return when the oldest of these traces was first seen."""
    run(connection, query("store/note_touched"), {"trace_ids": ",".join(trace_ids), "landed_at": landed_at})
    since: datetime = scalar(connection, "SELECT min(first_landed_at) FROM touched")
    return since


def _without_known(connection: Connection, offered: Prepared, since: datetime | None) -> Prepared:
    """The batch without the records that are stored already. `since` is None if all the traces are new."""

    def stored(name: str, keys: Collection[str]) -> list[str]:
        if not since or not keys:
            return []
        rows = run(connection, query(f"store/{name}"), {"since": since, "keys": ",".join(keys)}).fetchall()
        return [row[0] for row in rows]

    known_spans = set(stored("known_spans", offered.span_keys))
    # A log record has no id, so it is known by all that it holds.
    encode, decode = msgspec.json.Encoder(order="sorted").encode, msgspec.json.Decoder(LogEvent).decode
    logs = {encode(log): log for log in offered.logs}
    for record in stored("known_log_events", {log.trace_id + log.span_id for log in offered.logs}):
        logs.pop(encode(decode(record)), None)
    if not known_spans and not offered.logs:
        return offered
    return offered.part(lambda key: key not in known_spans, list(logs.values()))


def _read_with_log_events(connection: Connection, chosen: dict[str, str], since: datetime, landed_at: datetime) -> None:
    """A span's log events may come before it, with it or after it, so its facts are read again from the store."""
    run(connection, query("store/unread_logs"), {"since": since, "landed_at": landed_at})
    if not scalar(connection, "SELECT count(*) FROM unread"):
        connection.execute("DROP TABLE temp.unread")
        return
    stale = "landed_at >= ? AND trace_id || span_id IN (SELECT trace_id || span_id FROM unread)"
    run(connection, f"DELETE FROM span_facts WHERE {stale}", [since])
    for spans, logs, _ in rereading.unread_spans(connection, since):
        NewFacts(chosen).read(spans, logs).insert(connection, landed_at)


def _insert_records(connection: Connection, new: Prepared, landed_at: datetime) -> None:
    if new.spans:
        lines = new.span_lines
        if lines.size > new.spans * _SORT_FROM_SPAN_BYTES:
            lines = lines.sorted_by(list(new.span_keys.values()))
        with_lines(connection, query("store/insert_spans"), _SPAN_COLUMNS, lines, {"landed_at": landed_at})
    if new.logs:
        lines = Lines(encode_lines(new.logs))
        with_lines(connection, query("store/insert_log_events"), _LOG_COLUMNS, lines, {"landed_at": landed_at})
