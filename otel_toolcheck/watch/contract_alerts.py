"""Alerts on contracts that fail."""

from datetime import datetime, timedelta
from itertools import groupby
from operator import itemgetter
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import alerts, times
from otel_toolcheck.alerts import Alert, Event, Tracking
from otel_toolcheck.drift.statistics import Table, score
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts, scalar
from otel_toolcheck.store.selection import Selection
from otel_toolcheck.store.unlanded import Unlanded
from otel_toolcheck.text import count, shorten
from otel_toolcheck.watch import progress
from otel_toolcheck.watch.config import Config

_CAUSE_WIDTH = 300
_BASELINE = timedelta(days=1)
# An accepted share of failures alerts again when it has clearly doubled.
_WORSE_Z = 3
_ACCEPTED_RUNS = 1000

Row = dict[str, Any]


def review(
    connection: Connection, config: Config, contracts: ContractSet, unlanded: Unlanded, now: datetime
) -> list[Event]:
    """Fire, keep or resolve each agent's alert for each contract. Call it in a transaction."""
    state = progress.read(connection)
    until = now - config.settle
    since, reviewed = until - config.failures.window, times.now()
    parameters = {
        "recent": since,
        "alerted": min(
            (own.alerted if own.alerted and not own.changed else reviewed) for own in state.checkpoints.values()
        ),
    }
    last = {
        (old.service, old.agent, old.contract): old
        for old in alerts.read_alerts(connection)
        if old.source == "contract"
    }

    events = []
    rows = list(dicts(connection, query("watch/failing"), parameters))
    names = {"health", *(contract.name for contract in contracts.contracts)}
    for key, group in groupby(rows, itemgetter("service", "agent", "contract")):
        parts, old = list(group), last.get(key)
        failing = [row for row in parts if row["failures"] > config.failures.tolerate * row["judged"]]
        is_over = not failing and parts[0]["recent"] and not unlanded.affecting(Selection(key[0], since))
        if key[2] not in names:
            continue
        if old and old.state == "open":
            if is_over:
                events += alerts.close(connection, old, "resolved", until, now)
            elif failing:
                old.last_seen = until
                alerts.update(connection, old)
        elif (
            old
            and old.state == "accepted"
            and not old.tracking.ended
            and not any(_has_doubled(row, old) for row in failing)
        ):
            # A quiet window proves little if it is too small to have held a failure.
            if is_over and parts[0]["judged"] * old.tracking.after >= 5:
                old.tracking.ended = True
                alerts.update(connection, old)
        elif failing:
            alert = _alert(failing[0], since, until, now)
            if not old:
                _backdate_onset(connection, config, alert)
            events.append(alerts.fire(connection, alert, [target.label for target in config.notify]))
    for old in last.values():
        if old.state == "open" and old.contract not in names:
            events += alerts.close(connection, old, "resolved", until, now)

    state.alerted = reviewed
    for own in state.checkpoints.values():
        own.alerted, own.changed = reviewed, None
    progress.write(connection, state)
    return events


def _backdate_onset(connection: Connection, config: Config, alert: Alert) -> None:
    """A first alert may be about failures that began before anybody watched."""
    subject = {"service": alert.service, "agent": alert.agent, "contract": alert.contract, "since": alert.window_start}
    limits = {"window": config.failures.window, "tolerate": config.failures.tolerate}
    if onset := scalar(connection, query("watch/onset"), subject | limits):
        alert.onset, alert.baseline_start, alert.baseline_end = onset, onset - _BASELINE, onset


def _has_doubled(row: Row, accepted: Alert) -> bool:
    doubled = round(min(1, 2 * accepted.tracking.after) * _ACCEPTED_RUNS)
    return score([Table(_ACCEPTED_RUNS, row["judged"], doubled, row["failures"])]) > _WORSE_Z


def _alert(row: Row, since: datetime, until: datetime, now: datetime) -> Alert:
    if not row["recent"]:
        since, until = row["since"], row["latest"] + timedelta(seconds=1)
    first, *others = row["causes"]
    share = f"{row['failures']:,} of {count(row['judged'], 'run')}"
    return Alert(
        source="contract",
        service=row["service"],
        agent=row["agent"],
        contract=row["contract"],
        kind=first["rule"],
        message=f"the contract {row['contract']} failed in {share}: {shorten(first['cause'], _CAUSE_WIDTH)}",
        evidence=[f"{shorten(other['cause'], _CAUSE_WIDTH)} ({count(other['runs'], 'run')})" for other in others],
        examples=row["examples"],
        baseline_examples=row["passes"] or [],
        onset=row["onset"],
        window_start=since,
        window_end=until,
        baseline_start=since - _BASELINE,
        baseline_end=since,
        opened_at=now,
        last_seen=until,
        tracking=Tracking(0, row["failures"] / row["judged"]),
    )
