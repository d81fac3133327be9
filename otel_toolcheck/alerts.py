"""Alerts and their rows in the store. Each change to one is queued for delivery in the same transaction."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift.results import Cause, Feature
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store.rows import scalar

# "closed" is an end that is no recovery, as when the alert's contract is taken out of the config.
Ending = Literal["resolved", "accepted", "closed"]
State = Literal["open", Ending]
Source = Literal["drift", "contract", "landing", "pull", "query", "traffic"]


class Tracking(msgspec.Struct):
    """What the watch needs to decide whether an alert continues. Stored as JSON: the field names are a format."""

    before: float  # the share of runs in the baseline; 0 for a contract
    after: float  # and in the window that fired it
    feature: Feature | None = None  # what those are shares of, for drift
    features: list[Feature] = []  # all that shifted with it
    frozen: str | None = None  # the name of the baseline that was frozen for it
    ended: bool = False  # what was accepted has stopped, so a recurrence fires again
    accumulated: bool = False  # it showed only in many windows taken together
    # Those that it is about, where None is for runs that name none. No list means all: it was fired for them together.
    environments: list[str | None] | None = None
    version: int = 1


class Alert(msgspec.Struct, kw_only=True):
    """A row of the table alerts."""

    id: int = 0
    source: Source
    state: State = "open"
    service: str | None
    agent: str | None
    environment: str | None = None
    contract: str | None = None
    kind: str
    message: str
    tools: list[str] = []
    evidence: list[str] = []
    causes: list[Cause] = []
    examples: list[str] = []
    baseline_examples: list[str] = []
    onset: datetime | None = None
    window_start: datetime
    window_end: datetime
    baseline_start: datetime
    baseline_end: datetime
    opened_at: datetime
    last_seen: datetime
    closed_at: datetime | None = None
    closed_reason: str | None = None
    tracking: Tracking

    def covers(self, environment: str | None) -> bool:
        """Whether runs of that environment count toward it."""
        return self.tracking.environments is None or environment in self.tracking.environments


class Event(msgspec.Struct):
    name: Literal["fired", Ending]
    alert: Alert


def read_alerts(connection: Connection, state: State | None = None) -> list[Alert]:
    """The alerts in that state, or all of them, oldest first."""
    rows = connection.execute(
        "SELECT to_json(alerts) FROM alerts WHERE $state::VARCHAR IS NULL OR state = $state ORDER BY id",
        {"state": state},
    )
    return [msgspec.json.decode(row, type=Alert) for (row,) in rows.fetchall()]


def fire(connection: Connection, alert: Alert, targets: Sequence[str]) -> Event:
    """Give the alert its id, store it, and queue its notification for each target."""
    alert.id = next_id(connection)
    row = msgspec.structs.asdict(alert)
    row |= {"causes": msgspec.to_builtins(alert.causes), "tracking": msgspec.json.encode(alert.tracking).decode()}
    connection.execute(f"INSERT INTO alerts ({', '.join(row)}) VALUES (${', $'.join(row)})", row)
    return _queued(connection, Event("fired", alert), targets, alert.opened_at)


def next_id(connection: Connection) -> int:
    return int(scalar(connection, "SELECT coalesce(max(id), 0) + 1 FROM alerts"))


def update(connection: Connection, alert: Alert) -> None:
    connection.execute(
        "UPDATE alerts SET last_seen = $last_seen, tracking = $tracking WHERE id = $id",
        {"id": alert.id, "last_seen": alert.last_seen, "tracking": msgspec.json.encode(alert.tracking).decode()},
    )


def close(
    connection: Connection, alert: Alert, state: Ending, closed_at: datetime, now: datetime, reason: str | None = None
) -> list[Event]:
    """Close an open alert, and queue the event for the targets that it fired to. No event if it was closed already."""
    change = "UPDATE alerts SET state = ?, closed_at = ?, closed_reason = ? WHERE id = ? AND state = 'open'"
    if not scalar(connection, change, [state, closed_at, reason, alert.id]):
        return []
    alert.state, alert.closed_at, alert.closed_reason = state, closed_at, reason
    told = connection.execute("SELECT target FROM outbox WHERE alert_id = ? ORDER BY id", [alert.id]).fetchall()
    return [_queued(connection, Event(state, alert), [target for (target,) in told], now)]


def accept(connection: Connection, alert_id: int, now: datetime) -> Alert:
    """Take an open alert's behaviour as the new normal. Call it in a transaction."""
    alerts = {alert.id: alert for alert in read_alerts(connection)}
    if alert_id not in alerts:
        raise ToolcheckError(f"there is no alert {alert_id}; `toolcheck alerts` lists the open ones")
    if not close(connection, alerts[alert_id], "accepted", now, now):
        raise ToolcheckError(f"alert {alert_id} is {alerts[alert_id].state} already")
    return alerts[alert_id]


def _queued(connection: Connection, event: Event, targets: Sequence[str], now: datetime) -> Event:
    for target in targets:
        connection.execute(
            """INSERT INTO outbox (id, alert_id, event, target, alert, created_at, attempts, next_attempt_at)
            SELECT coalesce(max(id), 0) + 1, $alert_id, $event, $target, $alert, $now, 0, $now FROM outbox""",
            {
                "alert_id": event.alert.id,
                "event": event.name,
                "target": target,
                "alert": msgspec.json.encode(event.alert).decode(),
                "now": now,
            },
        )
    return event
