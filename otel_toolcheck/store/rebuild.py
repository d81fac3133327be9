"""Making the model anew from the stored spans, and trying again what was set aside."""

from collections.abc import Collection
from datetime import datetime
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.sql import query
from otel_toolcheck.store import batches, facts, isolation, landing, model, rereading, settings
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.facts import NewFacts
from otel_toolcheck.store.limits import TracesRefusedError
from otel_toolcheck.store.set_aside import SetAside

# Raise this when a dialect or queries/model changes what spans mean: every store then rebuilds its model once.
MODEL_VERSION = 3

_SPANS_AT_ONCE = 120_000


def rebuild(connection: Connection, db: Path) -> None:
    """A trace that fails is set aside. If the rebuild is cut short, the store's next user starts it again."""
    with transaction(connection):
        settings.put(connection, "model_version", "0")
        connection.execute(query("model/tables"))
        facts.create_table(connection)
        chosen = settings.read(connection)
        for spans, logs, landed_at in rereading.every_span(connection):
            NewFacts(chosen).read(spans, logs).insert(connection, landed_at)
    connection.execute(query("store/all_traces"), {"spans": _SPANS_AT_ONCE})
    parts = connection.execute("SELECT part, min(first_landed_at) FROM all_traces GROUP BY 1 ORDER BY 1").fetchall()
    for part, since in parts:
        for trace_id, reason in _derive_part(connection, part, since).items():
            isolation.set_aside(connection, db, trace_id, reason)
    connection.execute("DROP TABLE temp.all_traces")
    settings.put(connection, "model_version", str(MODEL_VERSION))


def _derive_part(connection: Connection, part: int, since: datetime) -> dict[str, str]:
    def derive(trace_ids: Collection[str]) -> None:
        with transaction(connection):
            connection.execute(
                """CREATE OR REPLACE TEMP TABLE touched AS
                FROM all_traces WHERE part = ? AND trace_id IN (SELECT unnest(string_split(?, ',')))""",
                [part, ",".join(trace_ids)],
            )
            model.refresh(connection, since)

    rows = connection.execute("SELECT trace_id FROM all_traces WHERE part = ?", [part]).fetchall()
    return isolation.failures(connection, {row[0] for row in rows}, derive)


def retry(connection: Connection, db: Path, trace_id: str) -> str | None:
    """Land a trace that was set aside. Returns None, or why it is still set aside."""
    aside = SetAside(db)
    try:
        for batch in batches.read_inbox(aside.records(trace_id).files()):
            batches.add_in_halves(connection, batch)
            batches.remove_files(db, [batch])
        with transaction(connection):
            connection.execute("DELETE FROM set_aside_traces WHERE trace_id = ?", [trace_id])
            landed_at = landing.next_landing_time(connection, settings.read(connection))
            model.refresh(connection, landing.note_touched(connection, [trace_id], landed_at))
    except Exception as error:
        if isolation.is_store_failure(error):
            raise
        reason = error.reasons[trace_id] if isinstance(error, TracesRefusedError) else isolation.reason_of(error)
        isolation.set_aside(connection, db, trace_id, reason)
        return reason
    aside.remove(trace_id)
    return None
