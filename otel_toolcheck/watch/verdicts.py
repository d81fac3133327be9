"""Keeping the stored verdicts up to date with the runs."""

import hashlib
import threading
from datetime import datetime, timedelta

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import times
from otel_toolcheck.contracts.judging import judge
from otel_toolcheck.contracts.language import ContractSet
from otel_toolcheck.drift.plan import EPOCH
from otel_toolcheck.sql import query
from otel_toolcheck.store import schema, settings
from otel_toolcheck.store.access import reading, writing
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.paths import StorePath
from otel_toolcheck.store.rows import load_lines, scalar
from otel_toolcheck.watch import progress

# The store is let go between batches, so that spans can land while a long history is judged.
_BATCH_RUNS = 50_000
_OF_RUN = dict.fromkeys(("run_id", "contract", "verdict", "severity", "service", "agent", "intent"), "VARCHAR")
_TABLES = {
    "watch_verdicts": _OF_RUN | {"start_time": "TIMESTAMP"},
    "watch_findings": _OF_RUN | {"start_time": "TIMESTAMP"} | dict.fromkeys(("rule", "cause", "message"), "VARCHAR"),
    "watch_replaced": {"run_id": "VARCHAR", "contract": "VARCHAR"},
}


def refresh(
    db: StorePath | None, contracts: ContractSet, now: datetime, settle: timedelta, stop: threading.Event
) -> int:
    """Judge the runs that are due, and say how many. Other contracts than last time make every run due."""
    of_conversations = [contract.name for contract in contracts.contracts if contract.scope == "conversation"]
    with reading(db) as connection:
        state, chosen = progress.read(connection), settings.read(connection)
        basis = contracts, schema.MODEL_VERSION, [chosen[key] for key in settings.DEFAULTS]
        fingerprint = hashlib.sha256(repr(basis).encode()).hexdigest()
        if fingerprint != state.contracts:
            state.contracts, state.landed, state.alerted = fingerprint, EPOCH, None
        quiet = now - settings.conversation_idle(connection) if of_conversations else state.quiet
        marks = {"was_landed": state.landed, "was_settled": state.settled, "was_quiet": state.quiet, "quiet": quiet}
        state.landed, state.settled, state.quiet = progress.last_landing(connection), now - settle, quiet
        due = connection.execute(query("watch/due_runs"), marks | {"settled": state.settled, "batch": _BATCH_RUNS})
        batches = [run_ids for (run_ids,) in due.fetchall()]

    for run_ids in batches:
        if stop.is_set():
            return 0
        with reading(db, land_first=False) as connection:
            judge(connection, contracts, run_ids=run_ids)
            lines = {
                "watch_verdicts": _lines(connection, "check_results", {}),
                "watch_findings": _lines(connection, "check_findings", {}),
                "watch_replaced": _lines(
                    connection, f"({query('watch/replaced')})", {"of_conversations": of_conversations}
                ),
            }
        with writing(db) as connection, transaction(connection):
            for table, columns in _TABLES.items():
                load_lines(connection, table, columns, lines[table])
            connection.execute("SET VARIABLE judged_at = $now", {"now": times.now()})
            connection.execute(query("watch/store_verdicts"))
    with writing(db) as connection:
        progress.write(connection, state)
    return sum(map(len, batches))


def _lines(connection: Connection, relation: str, parameters: dict[str, object]) -> bytes:
    text = scalar(connection, f"SELECT string_agg(to_json(row), chr(10)) FROM {relation} AS row", parameters)
    return f"{text or ''}\n".encode()
