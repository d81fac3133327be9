"""Looking for drift window by window."""

import threading
from dataclasses import replace
from datetime import datetime

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import alerts, times
from otel_toolcheck.alerts import Alert, Event
from otel_toolcheck.drift import baselines, counts, engine, environments
from otel_toolcheck.drift.baselines import Baseline
from otel_toolcheck.drift.comparisons import BaselineBounds
from otel_toolcheck.drift.plan import EPOCH, WEEK, Plan
from otel_toolcheck.drift.results import Look
from otel_toolcheck.report.drift import finding_json
from otel_toolcheck.sql import query
from otel_toolcheck.store.access import reading, writing
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.paths import StorePath
from otel_toolcheck.store.selection import Selection
from otel_toolcheck.store.unlanded import Unlanded
from otel_toolcheck.terminal import json_text
from otel_toolcheck.watch import progress
from otel_toolcheck.watch.config import Config
from otel_toolcheck.watch.drift_alerts import (
    AlertChanges,
    AlertHistory,
    hand_over,
    read_drift_alerts,
    read_histories,
    review_look,
)

# Runs that arrive later than this get verdicts, but their window is not looked at again.
_LATE_FOR = WEEK
_OF_NEWS = ("runs", "tools", "message", "examples")
_HEALTH_LEFT_OUT = "(FROM verdicts WHERE contract <> 'health')"


def catch_up(
    db: StorePath | None, config: Config, unlanded: Unlanded, now: datetime, stop: threading.Event
) -> tuple[list[Look], list[Event]]:
    """Test each window that has ended since the last round, or has had many runs arrive late.

    Returns the looks and the alert events. A window that waiting spans belong to is put off until they have
    landed, and so are those after it.
    """
    window = config.drift.window
    newest = EPOCH + (now - config.settle - EPOCH) // window * window
    with reading(db, land_first=False) as connection:
        state = progress.read(connection)
        first = min(state.first_window or newest, newest)
        since = max(first, min(state.last_window or newest, newest - _LATE_FOR)) - window
        parameters = {"window": window, "since": EPOCH + (since - EPOCH) // window * window, "until": newest}
        due = {end for (end,) in connection.execute(query("watch/due_windows"), parameters).fetchall()}
    if state.last_window != newest:
        due.add(newest)  # even if it is empty, to record that it was

    looks, events = [], []
    for end in sorted(due):
        chosen = {key: getattr(config, key) for key in ("service", "agent", "intent", "where", "by_environment")}
        plan = replace(config.drift.plan(end), **chosen)
        if stop.is_set() or unlanded.of_kind("waiting").affecting(Selection(plan.service, plan.window_start, end)):
            break
        taken, caused = _look(db, config, plan, unlanded, now, first)
        looks += taken
        events += caused
    return looks, events


def _look(
    db: StorePath | None, config: Config, plan: Plan, unlanded: Unlanded, now: datetime, first: datetime
) -> tuple[list[Look], list[Event]]:
    changes = AlertChanges()
    with reading(db, land_first=False) as connection:
        looked_at = max(times.now(), progress.last_landing(connection))
        plan, pinned = baselines.load_for(connection, plan)
        drift_alerts = read_drift_alerts(connection, plan, changes)
        histories = read_histories(connection, drift_alerts, plan, pinned)
        # A baseline that starts afresh can start at any moment, and a slot that began before it would be lost to it.
        cuts = sorted(
            {history.bounds.not_before for history in histories.values() if history.bounds.not_before > plan.reach}
        )
        counts.tally(connection, plan.variables() | {"cuts": cuts or None}, _HEALTH_LEFT_OUT)
        if takeovers := environments.follow_takeovers(connection, plan):
            hand_over(drift_alerts, plan, takeovers, changes)
            histories = read_histories(connection, drift_alerts, plan, pinned)
        frozen = [own.frozen.counts.in_environment(agent.environment) for agent, own in histories.items() if own.frozen]
        if frozen:
            counts.add(connection, sum(frozen, counts.Counts()))
        report = engine.decide_in_place(
            connection, plan, pinned, {agent: history.bounds for agent, history in histories.items()}, takeovers
        )
        current = []
        for look in report.looks:
            history = histories.get(look.comparison.whose, AlertHistory(BaselineBounds()))
            if plan.until >= history.until:
                current.append(look)
                review_look(connection, plan, look, history, changes, now)

    def lacks_spans(alert: Alert) -> bool:
        return bool(unlanded.affecting(Selection(alert.service, plan.window_start, plan.until)))

    changes.resolved = [old for old in changes.resolved if not lacks_spans(old)]
    for old, recovery in changes.recovering:
        if not lacks_spans(old):
            old.tracking.recovery = recovery
            changes.seen.append(old)

    with writing(db) as connection, transaction(connection):
        for baseline in changes.frozen:
            baselines.save(connection, baseline)
        for alert in changes.seen:
            alerts.update(connection, alert)
        events = [
            event for old in changes.resolved for event in alerts.close(connection, old, "resolved", plan.until, now)
        ]
        events += [alerts.fire(connection, new, [target.label for target in config.notify]) for new in changes.fired]
        _record(connection, plan, current, looked_at)
        state = progress.read(connection)
        state.first_window, state.last_window = first, max(plan.until, state.last_window or EPOCH)
        progress.write(connection, state)
        if plan.until == state.last_window:
            _delete_unused_baselines(
                connection, [history.frozen for history in histories.values() if history.frozen] + changes.frozen
            )
    return current, events


def _delete_unused_baselines(connection: Connection, in_use: list[Baseline]) -> None:
    connection.execute(
        "DELETE FROM baselines WHERE name LIKE 'alert:%' AND NOT list_contains($names::VARCHAR[], name)",
        {"names": [baseline.name for baseline in in_use]},
    )


def _record(connection: Connection, plan: Plan, looks: list[Look], looked_at: datetime) -> None:
    when = {"until": plan.until, "looked_at": looked_at}
    connection.execute("UPDATE drift_looks SET looked_at = $looked_at WHERE window_end = $until", when)
    for look in looks:
        agent = [look.service, look.agent, look.environment]
        connection.execute(
            "DELETE FROM drift_looks WHERE service IS NOT DISTINCT FROM ? AND agent IS NOT DISTINCT FROM ? "
            "AND environment IS NOT DISTINCT FROM ? AND window_end = ?",
            [*agent, plan.until],
        )
        numbers = [look.status, look.window_runs, look.baseline_runs]
        # Questions and arguments' values stay with their runs, so that they go when those are pruned or erased.
        findings = json_text([finding_json(finding) | {"values": []} for finding in look.findings])
        news = look.new_questions and json_text({key: getattr(look.new_questions, key) for key in _OF_NEWS})
        connection.execute(
            """INSERT INTO drift_looks (service, agent, environment, window_start, window_end, status, window_runs,
                baseline_runs, findings, new_questions, looked_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
            [*agent, look.comparison.window_start, plan.until, *numbers, findings, news, looked_at],
        )
