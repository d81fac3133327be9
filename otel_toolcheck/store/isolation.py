"""Finding the traces that make a landing fail, by bisection, and setting them aside so that the others can land."""

import logging
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.errors import StoreBusyError
from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.sql import query
from otel_toolcheck.store import landing, settings
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.limits import TracesRefusedError
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.store.set_aside import SetAside

_log = logging.getLogger(__name__)

_LONGEST_REASON = 300


def is_store_failure(error: Exception) -> bool:
    """Whether the error is the store's and not a trace's, as on a full disk."""
    if isinstance(error, duckdb.TransactionException):
        return "memory" not in str(error).lower() and "allocate" not in str(error)
    interrupted = isinstance(error, RuntimeError) and str(error) == "Query interrupted"
    return interrupted or isinstance(
        error, OSError | StoreBusyError | duckdb.IOException | duckdb.FatalException | duckdb.InterruptException
    )


def failures(connection: Connection, trace_ids: set[str], work: Callable[[set[str]], None]) -> dict[str, str]:
    """Do `work`, which makes its own transaction, for as many traces as allow it. Return the others, with reasons."""
    if not trace_ids:
        return {}
    try:
        work(trace_ids)
    except TracesRefusedError as refused:
        return refused.reasons | failures(connection, trace_ids - refused.reasons.keys(), work)
    except Exception as error:
        if is_store_failure(error):
            raise
        reason = reason_of(error)
    else:
        return {}
    if len(trace_ids) == 1:
        _land_a_test_span(connection)
        return dict.fromkeys(trace_ids, reason)
    first_half = set(sorted(trace_ids)[: len(trace_ids) // 2])
    return failures(connection, first_half, work) | failures(connection, trace_ids - first_half, work)


def reason_of(error: Exception) -> str:
    """Why a trace failed, in words fit for an alert. DuckDB's own message may quote span content."""
    if isinstance(error, MemoryError | duckdb.OutOfMemoryException | duckdb.TransactionException):
        return "it needs more memory than is allowed (TOOLCHECK_MEMORY raises the limit)"
    _log.warning("a fault in toolcheck stopped a trace: %.*r", _LONGEST_REASON, error)
    return f"toolcheck failed on it with {type(error).__name__}, through a fault of its own"


def _land_a_test_span(connection: Connection) -> None:
    """Raises if even this cannot land, since then the fault is not the trace's. The span is not kept."""
    span = Span(secrets.token_hex(16), secrets.token_hex(8), attributes={"gen_ai.operation.name": "chat"})
    with transaction(connection, keep=False):
        landing.add_prepared(connection, landing.begin().add([span]))


def set_aside(
    connection: Connection,
    db: Path,
    trace_id: str,
    reason: str,
    spans: Sequence[Span] = (),
    logs: Sequence[LogEvent] = (),
) -> None:
    """Keep these records of a trace out of the store, and mark the runs that it has there as incomplete."""
    aside, stored = SetAside(db), []
    if trace_id not in aside.trace_ids():
        _log.warning("trace %s was set aside, as %s. `toolcheck retry` tries it again", trace_id, reason)
        stored = [
            Span(trace_id, "", start_ns=start, end_ns=end, resource={"service.name": service})
            for service, start, end in connection.execute(query("store/trace_extent"), [trace_id]).fetchall()
        ]
    aside.add(trace_id, reason, spans, logs, stored)
    if not scalar(connection, "SELECT count(*) FROM set_aside_traces WHERE trace_id = ?", [trace_id]):
        with transaction(connection):
            connection.execute("INSERT INTO set_aside_traces VALUES (?)", [trace_id])
            landed_at = landing.next_landing_time(connection, settings.read(connection))
            connection.execute(query("store/mark_set_aside"), {"landed_at": landed_at})
