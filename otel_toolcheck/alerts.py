"""Alerts and their rows in the store. Each change to one is queued for delivery in the same transaction."""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift.results import Cause, Feature
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.text import shorten

# "closed" is an end that is no recovery, as when the alert's contract is taken out of the config.
Ending = Literal["resolved", "accepted", "closed"]
State = Literal["open", Ending]
Source = Literal["drift", "contract", "landing", "pull", "query", "traffic"]
CAUSE_WIDTH = 300  # in a contract alert's message and evidence


class Recovery(msgspec.Struct):
    """The latest windows in which a drift alert's shift seemed gone, taken together."""

    until: datetime  # the end of the last
    runs: int
    remaining: float  # the part of the shift that they show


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
    # Digests of the causes that a contract alert shows, so that no span text is here. None in a store of schema 2.
    causes: list[str] | None = None
    # Its earliest failure. Once it is accepted, the runs since then are searched for causes that it did not show.
    failing_since: datetime | None = None
    recovery: Recovery | None = None  # while it has too few runs to resolve the alert
    risen: list[Feature] | None = None  # those of `features` that rose; None in a store of schema 2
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

    def leave(self, environment: str | None) -> bool:
        """Note that it is over in that environment. True if that was the last that it covers."""
        if others := [each for each in self.tracking.environments or () if each != environment]:
            self.tracking.environments = others
        return not others

    def shows(self, cause: str) -> bool:
        """Whether a contract alert's message or evidence names this cause."""
        if self.tracking.causes is not None:
            return digest(cause) in self.tracking.causes
        first = self.message.removeprefix(f"the contract {self.contract} failed in ").partition(": ")[2]
        return shorten(cause, CAUSE_WIDTH) in (first, *(line.rpartition(" (")[0] for line in self.evidence))

    def accepts(
        self, service: str | None, agent: str | None, environment: str | None, contract: str, cause: str
    ) -> bool:
        """For an alert from accepted(): whether it keeps such a failure from alerting."""
        same = (self.service, self.agent, self.contract) == (service, agent, contract)
        return same and self.covers(environment) and self.shows(cause)


class Event(msgspec.Struct):
    name: Literal["fired", Ending]
    alert: Alert


class Undelivered(NamedTuple):
    """A notification that its target did not take."""

    alert_id: int
    event: str
    target: str
    error: str
    failed_at: datetime | None  # when it was refused for good; None while it is still tried

    def __str__(self) -> str:
        fate = "will not be tried again" if self.failed_at else "will be tried again"
        return f"{self.target} did not take the notification '{self.event}', which {fate}: {self.error}"


def digest(cause: str) -> str:
    return hashlib.sha256(cause.encode()).hexdigest()[:16]


def read_alerts(connection: Connection, state: State | None = None) -> list[Alert]:
    """The alerts in that state, or all of them, oldest first."""
    rows = connection.execute(
        "SELECT to_json(alerts) FROM alerts WHERE $state::VARCHAR IS NULL OR state = $state ORDER BY id",
        {"state": state},
    )
    return [msgspec.json.decode(row, type=Alert) for (row,) in rows.fetchall()]


def accepted(every: Sequence[Alert]) -> list[Alert]:
    """Of the alerts from read_alerts(), the contract alerts whose acceptance still holds."""
    own = [alert for alert in every if alert.source == "contract"]
    # An alert that kept no causes stood for its whole contract, and the next such alert replaced it.
    latest = {(alert.service, alert.agent, alert.contract): alert for alert in own if alert.tracking.causes is None}
    standing = [*latest.values(), *(alert for alert in own if alert.tracking.causes is not None)]
    return [alert for alert in standing if alert.state == "accepted" and not alert.tracking.ended]


def undelivered(connection: Connection) -> list[Undelivered]:
    """The notifications that were tried and not taken, oldest first."""
    rows = connection.execute(
        """SELECT alert_id, event, target, last_error, failed_at FROM outbox
        WHERE delivered_at IS NULL AND last_error IS NOT NULL ORDER BY id"""
    )
    return [Undelivered(*row) for row in rows.fetchall()]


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
    """Take what an open alert shows as the new normal. Call it in a transaction."""
    alerts = {alert.id: alert for alert in read_alerts(connection)}
    if alert_id not in alerts:
        raise ToolcheckError(f"there is no alert {alert_id}; `toolcheck alerts` lists the open ones")
    if not close(connection, alerts[alert_id], "accepted", now, now):
        raise ToolcheckError(f"alert {alert_id} is {alerts[alert_id].state} already")
    if (alert := alerts[alert_id]).source == "contract":
        alert.tracking.failing_since = alert.tracking.failing_since or alert.window_start
        update(connection, alert)
    return alert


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
