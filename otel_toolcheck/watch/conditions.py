"""Alerts that are open for as long as a condition holds: spans that do not land, stopped SQL, and silent agents."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import alerts
from otel_toolcheck.alerts import Alert, Event, Source, Tracking
from otel_toolcheck.checking.judging import stopped_sentence
from otel_toolcheck.report.drift import clock
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.store.unlanded import Part, Unlanded
from otel_toolcheck.text import count, shorten
from otel_toolcheck.watch import progress
from otel_toolcheck.watch.config import Config

_MOST_EVIDENCE = 4
_REASON_WIDTH = 300


def review_landing(
    connection: Connection, config: Config, unlanded: Unlanded, now: datetime, *, already_notified: bool
) -> list[Event]:
    """One alert for stuck landing, one for damaged files, and one for each service with traces set aside.

    `already_notified` means that last_resort has already reported the stuck landing.
    """
    current = list(_set_aside(unlanded, now))
    waiting = unlanded.of_kind("waiting")
    if waiting and not already_notified:
        current.append(stuck(waiting, now))
    if damaged := unlanded.of_kind("damaged").parts:
        message = f"spans were lost in {count(len(damaged), 'damaged inbox file')}; `toolcheck doctor` says what to do"
        current.append(_of_parts("damaged", message, damaged, now, evidence=[part.reason for part in damaged]))
    return _reconcile(
        connection, config, "landing", current, now, is_over=lambda old: old.kind != "stuck" or not waiting
    )


def stuck(waiting: Unlanded, now: datetime) -> Alert:
    alert = _of_parts("stuck", f"landing is stuck: {waiting}", waiting.parts, now)
    alert.window_end = alert.window_start  # more spans behind the first do not renew the alert
    return alert


def _set_aside(unlanded: Unlanded, now: datetime) -> Iterator[Alert]:
    by_service: dict[str | None, list[Part]] = defaultdict(list)
    for part in unlanded.of_kind("set_aside").parts:
        for service in part.services or {None}:
            by_service[service].append(part)
    for service, parts in by_service.items():
        message = f"{count(len(parts), 'trace')} could not land; `toolcheck retry` tries what was set aside again"
        evidence = [f"{part.trace_id}: {shorten(part.reason, _REASON_WIDTH)}" for part in parts]
        yield _of_parts("set_aside", message, parts, now, service=service, evidence=evidence)


def _of_parts(
    kind: str, message: str, parts: Sequence[Part], now: datetime, evidence: Sequence[str] = (), **fields: Any
) -> Alert:
    times = [part.since for part in parts]
    shown = list(evidence[-_MOST_EVIDENCE:])
    return _alert("landing", kind, message, min(times), max(times), now, evidence=shown, **fields)


def review_sources(connection: Connection, config: Config, errors: Sequence[str], now: datetime) -> list[Event]:
    """One alert while any source cannot be read whole."""
    message = f"{count(len(errors), 'source')} could not be read; drift and silence are not judged meanwhile"
    evidence = [shorten(error, 2 * _REASON_WIDTH) for error in errors[:_MOST_EVIDENCE]]
    current = [_alert("pull", "failed", message, now, now, now, evidence=evidence)] if errors else []
    return _reconcile(connection, config, "pull", current, now, renews=False)


def review_queries(connection: Connection, config: Config, stopped: Mapping[str, str], now: datetime) -> list[Event]:
    """One alert for each contract whose SQL had to be stopped, since it can raise none of its own."""
    current = [
        _alert("query", "stopped", stopped_sentence(name, reason), now, now, now, contract=name)
        for name, reason in stopped.items()
    ]
    return _reconcile(connection, config, "query", current, now, renews=False)


def review_traffic(connection: Connection, config: Config, unlanded: Unlanded, now: datetime) -> list[Event]:
    """One alert for each agent and environment that had steady traffic and has none now."""
    earlier = [old for old in alerts.read_alerts(connection) if old.source == "traffic"]
    standing = [old for old in earlier if old.state in ("open", "accepted") and not old.tracking.ended]
    back = {old.id for old in standing if _is_back(connection, config, old, now)}
    parameters = config.selection.parameters() | {
        "now": now,
        "settled": now - config.settle,
        "after": config.silence.after,
        "min_runs": config.silence.min_runs,
        "watched": min(progress.read(connection).succeeded or now, now),
        "by_environment": config.by_environment,
    }
    current = []
    for row in dicts(connection, query("watch/silent").replace("{selected}", SELECTED), parameters):
        message = f"no run since {clock(row['latest'])} UTC, after {count(row['runs'], 'run')} in the week before"
        subject = {key: row[key] for key in ("service", "agent", "environment")}
        alert = _alert("traffic", "silent", message, row["latest"], now, now, **subject)
        alert.tracking.environments = [alert.environment] if config.by_environment else None
        if not unlanded.affecting(Selection(alert.service, alert.window_start + timedelta(microseconds=1))):
            # An alert on several environments stands for each of them.
            current += [old for old in standing if _is_about(old, alert, config)] or [alert]
    return _reconcile(connection, config, "traffic", current, now, renews=False, is_over=lambda old: old.id in back)


def _is_about(old: Alert, silent: Alert, config: Config) -> bool:
    same = (old.service, old.agent) == (silent.service, silent.agent)
    return same and (old.covers(silent.environment) or not config.by_environment)


def _is_back(connection: Connection, config: Config, alert: Alert, now: datetime) -> bool:
    """Whether each environment of a silence alert has a new run. Those that have are taken off the alert."""
    subject = {"its_service": alert.service, "its_agent": alert.agent, "latest": alert.window_start, "now": now}
    sql = query("watch/silent_since").replace("{selected}", SELECTED)
    rows = connection.execute(sql, config.selection.parameters() | subject).fetchall()
    if config.by_environment and alert.tracking.environments is None:
        # It was fired for all environments together, and is about those that had steady traffic.
        alert.tracking.environments = [each for each, before, _ in rows if before >= config.silence.min_runs] or None
    is_back = any(alert.leave(each) for each, _, has_run in rows if has_run and alert.covers(each))
    alerts.update(connection, alert)
    return is_back


def _reconcile(
    connection: Connection,
    config: Config,
    source: Source,
    current: Sequence[Alert],
    now: datetime,
    *,
    renews: bool = True,
    is_over: Callable[[Alert], bool] = lambda _: True,
) -> list[Event]:
    """Fire those of `current` that are new, and resolve the source's other alerts if they are over.

    An accepted alert is quiet until it is over or, if it `renews`, until its window reaches past its acceptance.
    """
    earlier = [old for old in alerts.read_alerts(connection) if old.source == source]
    last = {_subject(old): old for old in sorted(earlier, key=lambda old: old.state == "open")}
    events = []
    for alert in {_subject(alert): alert for alert in current}.values():
        old = last.pop(_subject(alert), None)
        if old and old.state == "open":
            old.last_seen = now
            alerts.update(connection, old)
        elif (
            not old
            or old.state in ("resolved", "closed")
            or old.tracking.ended
            or (renews and alert.window_end > (old.closed_at or now))
        ):
            events.append(alerts.fire(connection, alert, [target.label for target in config.notify]))
    for old in last.values():
        if old.state == "open" and is_over(old):
            events += alerts.close(connection, old, "resolved", now, now)
        elif old.state == "accepted" and not old.tracking.ended and is_over(old):
            old.tracking.ended = True
            alerts.update(connection, old)
    return events


def _subject(alert: Alert) -> tuple[str | None, ...]:
    return alert.kind, alert.service, alert.agent, alert.contract, *(alert.tracking.environments or ())


def _alert(
    source: Source, kind: str, message: str, since: datetime, until: datetime, now: datetime, **fields: Any
) -> Alert:
    fields = {"service": None, "agent": None} | fields
    return Alert(
        source=source,
        kind=kind,
        message=message,
        onset=since,
        window_start=since,
        window_end=until,
        baseline_start=since,
        baseline_end=since,
        opened_at=now,
        last_seen=now,
        tracking=Tracking(0, 1),
        **fields,
    )
