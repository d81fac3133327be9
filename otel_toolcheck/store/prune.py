"""Removing old traces, and never a part of a run or of a conversation."""

from dataclasses import dataclass
from datetime import datetime

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.sql import query
from otel_toolcheck.store import model, settings
from otel_toolcheck.store.access import land, writing
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.paths import StorePath
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.times import now

_GOING = "(SELECT trace_id FROM old_traces WHERE NOT needed)"


@dataclass(frozen=True)
class Pruned:
    runs: int = 0
    spans: int = 0
    logs: int = 0
    spared_runs: int = 0  # old enough, but their conversations go on


def prune(db: StorePath | None, before: datetime, *, wait: float | None = None, dry_run: bool = False) -> Pruned:
    """Remove the traces that ended before a time (UTC). Raises StoreBusyError after `wait` seconds."""
    # What waits in the inbox may show that an old trace or conversation goes on.
    land(db, wait=wait)
    with writing(db, wait=wait) as connection:
        idle_since = now() - settings.conversation_idle(connection)
        connection.execute(query("keep/old_traces"), {"before": before, "idle_since": idle_since})
        pruned = Pruned(
            _count(connection, "runs", _GOING),
            _count(connection, "spans", _GOING),
            _count(connection, "log_events", _GOING),
            _count(connection, "runs", "(SELECT trace_id FROM old_traces WHERE needed)"),
        )
        if (pruned.spans or pruned.logs) and not dry_run:
            with transaction(connection):
                _delete(connection)
            connection.execute("CHECKPOINT")
    return pruned


def _count(connection: Connection, table: str, traces: str) -> int:
    return int(scalar(connection, f"SELECT count(*) FROM {table} WHERE trace_id IN {traces}"))


def _delete(connection: Connection) -> None:
    # Findings quote arguments, and both tables grow with every run.
    for table in (*model.TABLES, "verdicts", "findings"):
        connection.execute(f"DELETE FROM {table} WHERE run_id[:32] IN {_GOING}")
    for table in model.TRACE_TABLES:
        connection.execute(f"DELETE FROM {table} WHERE trace_id IN {_GOING}")
    connection.execute(f"DELETE FROM traces WHERE trace_id IN (SELECT trace_id::UUID FROM {_GOING})")
    connection.execute(query("keep/unused_definitions"))
