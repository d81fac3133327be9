"""Keeping the stored verdicts up to date with the runs."""

import hashlib
import json
import threading
from datetime import datetime, timedelta

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import times
from otel_toolcheck.checking.judging import judge, stopped_queries
from otel_toolcheck.checking.windows import counted_tools, longest_window
from otel_toolcheck.drift.plan import EPOCH
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.sql import query
from otel_toolcheck.store import rebuild, settings
from otel_toolcheck.store.access import reading, writing
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.paths import StorePath
from otel_toolcheck.store.rows import load_lines, scalar
from otel_toolcheck.store.unlanded import Unlanded
from otel_toolcheck.watch import progress

# The store's lock is released between batches, so that spans can land while a long history is judged.
_BATCH_RUNS = 50_000
# A query that had to be stopped holds the store for its whole time limit, so it is not tried in every round.
_RETRY_STOPPED = timedelta(minutes=15)
_TICK = timedelta(microseconds=1)
_OF_RUN = dict.fromkeys(("run_id", "contract", "verdict", "severity", "service", "agent", "intent"), "VARCHAR")
_TABLES = {
    "watch_verdicts": _OF_RUN | {"start_time": "TIMESTAMP"},
    "watch_findings": _OF_RUN | {"start_time": "TIMESTAMP"} | dict.fromkeys(("rule", "cause", "message"), "VARCHAR"),
    "watch_replaced": {"run_id": "VARCHAR", "contract": "VARCHAR"},
}


def refresh(
    db: StorePath | None,
    contracts: ContractSet,
    now: datetime,
    settle: timedelta,
    waiting: Unlanded,
    stop: threading.Event,
) -> int:
    """Judge the runs that are due, and return how many. A change to the contracts makes every run due.

    Runs that `waiting` spans could change stay due.
    """
    of_conversations = [contract.name for contract in contracts.contracts if contract.scope == "conversation"]
    with reading(db, land_first=False) as connection:
        state, chosen = progress.read(connection), settings.read(connection)
        basis = contracts, rebuild.MODEL_VERSION, [chosen[key] for key in settings.DEFAULTS]
        fingerprint = hashlib.sha256(repr(basis).encode()).hexdigest()
        if fingerprint != state.contracts:
            state.contracts, state.landed, state.alerted = fingerprint, EPOCH, None
            state.stopped = {}
        elif state.stopped and abs(now - state.stopped_at) >= _RETRY_STOPPED:
            state.landed, state.stopped = min(state.landed, state.stopped_from), {}
        quiet = now - settings.conversation_idle(connection) if of_conversations else state.quiet
        marks = {"was_landed": state.landed, "was_settled": state.settled, "was_quiet": state.quiet, "quiet": quiet}
        windows = {"window": longest_window(contracts), "counted": counted_tools(contracts)}
        state.landed, state.settled, state.quiet = progress.last_landing(connection), now - settle, quiet
        due = connection.execute(
            query("watch/due_runs"), marks | windows | {"settled": state.settled, "batch": _BATCH_RUNS}
        )
        batches = due.fetchall()
        held = _held_back(connection, waiting, bool(of_conversations))

    judged = 0
    for due_ids, first_landed in batches:
        if stop.is_set():
            return 0
        run_ids = [run_id for run_id in due_ids if run_id not in held]
        if len(run_ids) < len(due_ids):
            state.landed = min(state.landed, min(held[run_id] for run_id in due_ids if run_id in held) - _TICK)
        judged += len(run_ids)
        with reading(db, land_first=False) as connection:
            judge(connection, contracts, run_ids=run_ids, stopped=state.stopped)
            if stopped := stopped_queries(connection):
                if not state.stopped:
                    state.stopped_at, state.stopped_from = now, first_landed
                state.stopped |= stopped
                state.stopped_from = min(state.stopped_from, first_landed - _TICK)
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
    return judged


def _held_back(connection: Connection, waiting: Unlanded, conversations: bool) -> dict[str, datetime]:
    """The runs that waiting spans could change, and when each landed."""
    if not waiting:
        return {}
    services = {service for part in waiting.parts for service in part.services} if conversations else set()
    parameters = {"trace_ids": json.dumps(waiting.trace_ids), "services": [service or "" for service in services]}
    return dict(connection.execute(query("watch/held_back"), parameters).fetchall())


def _lines(connection: Connection, relation: str, parameters: dict[str, object]) -> bytes:
    text = scalar(connection, f"SELECT string_agg(to_json(row), chr(10)) FROM {relation} AS row", parameters)
    return f"{text or ''}\n".encode()
