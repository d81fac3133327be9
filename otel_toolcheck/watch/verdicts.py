"""Keeping the stored verdicts up to date with the runs."""

import json
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import times
from otel_toolcheck.checking.judging import judge, stopped_queries
from otel_toolcheck.rules.language import HEALTH, ContractSet
from otel_toolcheck.sql import query
from otel_toolcheck.store import settings
from otel_toolcheck.store.access import reading, writing
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.paths import StorePath
from otel_toolcheck.store.rows import load_lines, scalar
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.store.unlanded import Unlanded
from otel_toolcheck.watch import checkpoints, progress
from otel_toolcheck.watch.checkpoints import Checkpoint
from otel_toolcheck.watch.config import Config

# The store's lock is released between batches, so that spans can land while a long history is judged.
_BATCH_RUNS = 50_000
# A query that had to be stopped holds the store for its whole time limit, so it is not tried in every round.
_RETRY_STOPPED = timedelta(minutes=15)
_TICK = timedelta(microseconds=1)
_LABELS = ("run_id", "contract", "verdict", "severity", "service", "agent", "intent", "environment")
_OF_RUN = dict.fromkeys(_LABELS, "VARCHAR") | {"start_time": "TIMESTAMP"}
_TABLES = {
    "watch_verdicts": _OF_RUN,
    "watch_findings": _OF_RUN | dict.fromkeys(("rule", "cause", "message", "reason"), "VARCHAR"),
    "watch_replaced": {"run_id": "VARCHAR", "contract": "VARCHAR"},
}
_WITH_ENVIRONMENT = "(SELECT found.*, runs.environment FROM {} AS found JOIN runs USING (run_id, start_time))"


@dataclass
class _Work:
    """Contracts that have come equally far, and so are judged together."""

    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)
    batches: list[tuple[list[str], datetime]] = field(default_factory=list)  # run ids, and when the first landed
    held: dict[str, datetime] = field(default_factory=dict)  # the runs that must wait, and when each landed


def refresh(
    db: StorePath | None,
    config: Config,
    contracts: ContractSet,
    now: datetime,
    waiting: Unlanded,
    stop: threading.Event,
    *,
    leave_others: bool,
) -> int:
    """Judge the runs that are due, and return how many. A change to a contract makes every run due for that one.

    Runs that `waiting` spans could change stay due. Other contracts' verdicts are deleted, unless `leave_others`.
    """
    with writing(db) as connection, transaction(connection):
        state = _start(connection, config, contracts, leave_others=leave_others)
        progress.write(connection, state)  # before any verdict is replaced, as the pages go by it
    with reading(db, land_first=False) as connection:
        state.settled = now - config.settle
        own = {name: state.checkpoints[name] for name in checkpoints.names_of(contracts)}
        work = _plan(connection, own, config.selection, now, state.settled, waiting)

    judged: set[str] = set()
    for each in work:
        for due_ids, first_landed in each.batches:
            if stop.is_set():
                return 0
            run_ids = [run_id for run_id in due_ids if run_id not in each.held]
            judged.update(run_ids)
            stopped = _judge_and_store(db, contracts, each.checkpoints, run_ids)
            held = [each.held[run_id] - _TICK for run_id in due_ids if run_id in each.held]
            for name, checkpoint in each.checkpoints.items():
                checkpoint.landed = min([checkpoint.landed, *held])
                if name in stopped:
                    _note_stopped(checkpoint, stopped[name], first_landed - _TICK, now)
    with writing(db) as connection:
        progress.write(connection, state)
    return len(judged)


def _start(connection: Connection, config: Config, contracts: ContractSet, *, leave_others: bool) -> progress.Progress:
    """The progress with a fresh checkpoint for each contract that has changed. Deletes verdicts that have no place."""
    state, wanted = progress.read(connection), checkpoints.fingerprints(connection, contracts)
    earlier, state.checkpoints = state.checkpoints, dict(state.checkpoints) if leave_others else {}
    for name, fingerprint in wanted.items():
        old = earlier.get(name)
        if old and (old.fingerprint, old.selection) == (fingerprint, config.selection):
            state.checkpoints[name] = old
            continue
        new = state.checkpoints[name] = checkpoints.unstarted(contracts, name, fingerprint, config.selection)
        new.alerted = old.alerted if old else state.alerted
        new.history_until = (old.history_until if old.changed else old.settled) if old else state.settled
        if (old.selection if old else Selection()) == config.selection:
            new.changed = (old and old.changed) or "contract"
        else:
            new.changed = "filter"
            left_out = f"contract = $name AND run_id NOT IN (SELECT run_id FROM runs WHERE {SELECTED})"
            _delete(connection, left_out, config.selection.parameters() | {"name": name})
    if not leave_others and set(earlier) != set(wanted):
        _delete(connection, "contract NOT IN $names::VARCHAR[]", {"names": list(wanted)})
    return state


def _delete(connection: Connection, condition: str, parameters: dict[str, object]) -> None:
    for table in ("verdicts", "findings"):
        connection.execute(f"DELETE FROM {table} WHERE {condition}", parameters)


def _plan(
    connection: Connection,
    current: dict[str, Checkpoint],
    selection: Selection,
    now: datetime,
    settled: datetime,
    waiting: Unlanded,
) -> list[_Work]:
    """What is due. Moves the checkpoints to where they will stand once that is done."""
    landed, quiet = progress.last_landing(connection), now - settings.conversation_idle(connection)
    work: dict[tuple[datetime, datetime], _Work] = defaultdict(_Work)
    for name, checkpoint in current.items():
        if checkpoint.stopped and abs(now - checkpoint.stopped_at) >= _RETRY_STOPPED:
            checkpoint.landed, checkpoint.stopped = min(checkpoint.landed, checkpoint.stopped_from), None
        work[checkpoint.landed, checkpoint.settled].checkpoints[name] = checkpoint
    for each in work.values():
        own = each.checkpoints.values()
        of_conversations = any(checkpoint.of_conversations for checkpoint in own)
        changed, marks = checkpoints.changed_runs(own, quiet)
        due = query("watch/due_runs").replace("{changed}", changed).replace("{selected}", SELECTED)
        given = {"settled": settled, "batch": _BATCH_RUNS, "of_conversations": of_conversations}
        each.batches = connection.execute(due, marks | given | selection.parameters()).fetchall()
        each.held = _held_back(connection, waiting, of_conversations)
        for checkpoint in own:
            checkpoint.landed, checkpoint.settled, checkpoint.quiet = landed, settled, quiet
    return list(work.values())


def _judge_and_store(
    db: StorePath | None, contracts: ContractSet, due: dict[str, Checkpoint], run_ids: list[str]
) -> dict[str, str]:
    """Replace the runs' verdicts for the contracts named in `due`. Gives those whose SQL was stopped, and why."""
    stopped = {name: checkpoint.stopped for name, checkpoint in due.items() if checkpoint.stopped}
    names = {"names": list(due), "of_conversations": [name for name in due if due[name].of_conversations]}
    with reading(db, land_first=False) as connection:
        judge(connection, checkpoints.only(contracts, due), run_ids=run_ids, health=HEALTH in due, stopped=stopped)
        stopped = stopped_queries(connection)
        lines = {
            "watch_verdicts": _lines(connection, _WITH_ENVIRONMENT.format("check_results"), {}),
            "watch_findings": _lines(connection, _WITH_ENVIRONMENT.format("check_findings"), {}),
            "watch_replaced": _lines(connection, f"({query('watch/replaced')})", dict(names)),
        }
    with writing(db) as connection, transaction(connection):
        for table, columns in _TABLES.items():
            load_lines(connection, table, columns, lines[table])
        connection.execute("SET VARIABLE judged_at = $now", {"now": times.now()})
        connection.execute(query("watch/store_verdicts"))
    return stopped


def _note_stopped(checkpoint: Checkpoint, reason: str, since: datetime, now: datetime) -> None:
    if not checkpoint.stopped:
        checkpoint.stopped_at, checkpoint.stopped_from = now, since
    checkpoint.stopped, checkpoint.stopped_from = reason, min(checkpoint.stopped_from, since)


def expire(connection: Connection, state: progress.Progress, since: datetime) -> None:
    """Delete what the watch stored before `since`, and note in `state` which runs now lack verdicts."""
    old = "SELECT contract, max(start_time) FROM verdicts WHERE greatest(start_time, judged_at) < ? GROUP BY contract"
    for name, latest in connection.execute(old, [since]).fetchall():
        if checkpoint := state.checkpoints.get(name):
            checkpoint.expired = max(latest, checkpoint.expired or latest)
    connection.execute("SET VARIABLE keep_since = $since", {"since": since})
    connection.execute(query("watch/forget"))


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
