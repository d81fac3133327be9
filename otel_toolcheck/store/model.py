"""Deriving runs, model calls, requests and calls from spans."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.sql import query
from otel_toolcheck.store import settings
from otel_toolcheck.store.facts import FactTables
from otel_toolcheck.store.rows import run, scalar

TABLES = ("runs", "llm_calls", "tool_requests", "tool_calls")

_SCRATCH = """facts resources definitions arrivals tree suspects members turns asked answered pairs outlines requests
    calls"""
# What a rebuild holds in Python at once.
_REBUILD_BYTES = 64 << 20
_SPAN_OVERHEAD_BYTES = 500


def derive(connection: Connection, facts: FactTables, between_steps: Callable[[], None] = lambda: None) -> None:
    """Add the model's rows for whole traces. The temporary table `arrivals` gives each trace's landed_at."""
    between_steps()
    facts.load(connection)
    run(connection, query("model/macros") + query("model/1_tree"))
    if scalar(connection, "SELECT EXISTS (FROM suspects) OR EXISTS (FROM tree WHERE id <> original)"):
        run(connection, query("model/2_twins") + query("model/3_merge_twins"))
    for step in ("4_members", "5_turns", "6_pairs", "7_steps", "8_store"):
        between_steps()
        run(connection, query(f"model/{step}"))
    # Left behind, they would hide the tables of the same name from whoever uses this connection next.
    run(connection, "".join(f"DROP TABLE temp.{table};" for table in _SCRATCH.split()))


def forget(connection: Connection, since: datetime) -> None:
    """Remove the model's rows for the traces in `arrivals`, all of which first landed at or after `since`."""
    for table in TABLES:
        connection.execute(
            f"DELETE FROM {table} WHERE landed_at >= $since AND run_id[:32] IN (SELECT trace_id FROM arrivals)",
            {"since": since},
        )


def stored(connection: Connection, since: datetime) -> tuple[list[Span], list[LogEvent]]:
    """The spans and log events of the traces in `arrivals`, all of which first landed at or after `since`."""
    spans = connection.execute(query("store/read_spans"), {"since": since}).fetchall()
    logs = connection.execute(query("store/read_log_events"), {"since": since}).fetchall()
    span_decoder, log_decoder = msgspec.json.Decoder(Span), msgspec.json.Decoder(LogEvent)
    return [span_decoder.decode(row[0]) for row in spans], [log_decoder.decode(row[0]) for row in logs]


def rebuild(connection: Connection) -> None:
    """Make the whole model anew. Call it in a transaction."""
    connection.execute(query("model/tables"))
    chosen = settings.read(connection)
    for since in _slices(connection):
        derive(connection, FactTables(chosen).read(*stored(connection, since)))


def _slices(connection: Connection) -> Iterator[datetime]:
    """Fill `arrivals` with a few traces at a time, in the order in which they landed."""
    connection.execute(query("store/slice_traces"), {"bytes": _REBUILD_BYTES, "overhead": _SPAN_OVERHEAD_BYTES})
    slices: Sequence[tuple[int, datetime]] = connection.execute(
        "SELECT slice, min(first_landed_at) FROM slices GROUP BY slice ORDER BY slice"
    ).fetchall()
    for number, since in slices:
        connection.execute(
            "CREATE OR REPLACE TEMP TABLE arrivals AS SELECT trace_id, landed_at FROM slices WHERE slice = ?", [number]
        )
        yield since
    connection.execute("DROP TABLE temp.slices")


def clear(connection: Connection) -> None:
    """Empty a store, which is quicker than making another."""
    connection.execute("".join(f"TRUNCATE {table};" for table in (*TABLES, "spans", "log_events", "traces")))
