"""Finding the traces that must be erased, and erasing them from the tables, the inbox and the disk."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.dialects.facts import Facts
from otel_toolcheck.errors import StoreBusyError, ToolcheckError
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.rules.patterns import pointer
from otel_toolcheck.sql import query
from otel_toolcheck.store import settings
from otel_toolcheck.store.access import land, writing
from otel_toolcheck.store.compaction import compact
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.facts import reader_for
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.prune import delete_traces
from otel_toolcheck.store.run_ids import NoSuchRunError, find_run
from otel_toolcheck.store.salvage import read_records
from otel_toolcheck.store.set_aside import SetAside

_log = logging.getLogger(__name__)

_LISTED = "(SELECT unnest(string_split($ids, ',')) AS trace_id)"


@dataclass(frozen=True)
class Criteria:
    """A trace matches if it holds any of these runs or conversations, or a listed value of each attribute."""

    runs: Collection[str] = ()
    conversations: Collection[str] = ()
    attributes: Mapping[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Found:
    trace_ids: set[str]
    runs: int
    runs_left: int  # in the same conversations, which do not match
    is_unfinished: bool  # an earlier erasure was cut short


def find(path: Path, criteria: Criteria) -> Found:
    """The matching traces: stored, waiting or set aside, with or without a run."""
    try:
        land(path)
    except StoreBusyError:
        raise
    except (ToolcheckError, OSError) as error:
        _log.info("searching the inbox too, as it cannot be landed: %s", error)
    with writing(path) as connection:
        chosen = settings.read(connection)
        pairs = [{"pointer": pointer(key), "values": values} for key, values in criteria.attributes.items()]
        bound = {"conversations": list(criteria.conversations), "attributes": pairs}
        trace_ids = {row[0] for row in connection.execute(query("keep/matching_traces"), bound).fetchall()}
        unlanded = set()
        for trace_id, matches in _unlanded_traces(path, chosen, criteria):
            unlanded.add(trace_id)
            if matches:
                trace_ids.add(trace_id)
        trace_ids |= {_trace_of(connection, run, unlanded) for run in criteria.runs} - {""}
        ((runs, left),) = connection.execute(query("keep/matching_runs"), {"ids": ",".join(trace_ids)}).fetchall()
    return Found(trace_ids, runs, left, chosen.get(settings.ERASURE) == "pending")


def _trace_of(connection: Connection, run: str, unlanded: set[str]) -> str:
    """The trace that a run's id names, or "" if it is forgotten already."""
    try:
        return find_run(connection, run)[:32]
    except NoSuchRunError:
        start = run.strip().lower().partition("-")[0]
        known = "SELECT trace_id FROM {} WHERE starts_with(trace_id, ?) GROUP BY ALL LIMIT 2"
        with_no_run = {row[0] for row in connection.execute(known.format("span_facts"), [start]).fetchall()}
        with_no_run |= {trace_id for trace_id in unlanded if trace_id.startswith(start)}
        if start == run.strip().lower() and start and len(with_no_run) == 1:
            return str(with_no_run.pop())
        if start and connection.execute(known.format("forgotten_traces"), [start]).fetchall():
            return ""
        raise


def _unlanded_traces(path: Path, chosen: dict[str, str], criteria: Criteria) -> Iterator[tuple[str, bool]]:
    """The trace of each span that is in a file and not in the store, and whether that span matches."""
    inbox, aside, reader = Inbox(path), SetAside(path), reader_for(chosen)
    for folder in (inbox, Inbox(path, folder=inbox.damaged_folder), *map(aside.records, aside.trace_ids())):
        for piece in (piece for file in folder.files() for piece in read_records(file)):
            for span, facts in zip(piece.spans, reader.read_all(piece.spans), strict=True):
                yield span.trace_id, _matches(span, facts, criteria)


def _matches(span: Span, facts: Facts, criteria: Criteria) -> bool:
    def spelled(value: Any) -> str:
        return value if isinstance(value, str) else msgspec.json.encode(value).decode()

    own = span.resource | span.attributes
    has_all = all(key in own and spelled(own[key]) in values for key, values in criteria.attributes.items())
    return facts.conversation_id in criteria.conversations or (bool(criteria.attributes) and has_all)


def erase(path: Path, trace_ids: Collection[str], drop_mentions: Callable[[Connection, set[str]], None]) -> None:
    """Erase these traces, and finish an erasure that was cut short.

    `drop_mentions` removes them from what the watch keeps, in the same transaction and before their rows go.
    """
    with writing(path) as connection:
        if trace_ids:
            with transaction(connection):
                connection.execute(f"CREATE TEMP TABLE erased AS {_LISTED}", {"ids": ",".join(trace_ids)})
                connection.execute("INSERT INTO forgotten_traces FROM erased EXCEPT FROM forgotten_traces")
                drop_mentions(connection, set(trace_ids))
                periods = "SELECT start_time, greatest(start_time, end_time) FROM runs WHERE trace_id IN (FROM erased)"
                settings.note_erased(connection, connection.execute(periods).fetchall())
                delete_traces(connection, "(FROM erased)")
                settings.put(connection, settings.ERASURE, "pending")
        forgotten = {row[0] for row in connection.execute("FROM forgotten_traces").fetchall()}
        Inbox(path).drop_traces(forgotten)
        for trace_id in SetAside(path).trace_ids() & forgotten:
            SetAside(path).remove(trace_id)
        compact(connection, path)
