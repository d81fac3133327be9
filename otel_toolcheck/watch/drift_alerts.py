"""Drift alerts: which ones a look fires, continues or resolves, and how earlier ones limit the next baseline."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from math import sqrt

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import alerts
from otel_toolcheck.alerts import Alert, Recovery, Tracking
from otel_toolcheck.drift import baselines
from otel_toolcheck.drift.baselines import Baseline
from otel_toolcheck.drift.comparisons import BaselineBounds
from otel_toolcheck.drift.environments import Takeover
from otel_toolcheck.drift.plan import EPOCH, Plan
from otel_toolcheck.drift.results import INCOMPLETE, Agent, Finding, Look
from otel_toolcheck.drift.shifts import measure
from otel_toolcheck.sql import query
from otel_toolcheck.store.selection import ENVIRONMENT

# An alert resolves when no more than this part of its shift is left, and the fall is this many standard errors.
_REMAINING_WHEN_RESOLVED = 1 / 3
_RECOVERY_Z = 2


@dataclass
class AlertHistory:
    """One agent's earlier drift alerts, and the baseline that follows from them."""

    bounds: BaselineBounds
    frozen: Baseline | None = None
    active: list[Alert] = field(default_factory=list)  # open, or accepted while the baseline still differs
    until: datetime = EPOCH  # a window that ends before this is older than what the alerts already say


@dataclass
class AlertChanges:
    """What the looks at one window decided, to be written in one transaction."""

    fired: list[Alert] = field(default_factory=list)
    seen: list[Alert] = field(default_factory=list)
    resolved: list[Alert] = field(default_factory=list)
    recovering: list[tuple[Alert, Recovery]] = field(default_factory=list)
    frozen: list[Baseline] = field(default_factory=list)


def read_drift_alerts(connection: Connection, plan: Plan, changes: AlertChanges) -> list[Alert]:
    """All of them. One that was fired for every environment together is given to the one that it is likeliest of."""
    found = [alert for alert in alerts.read_alerts(connection) if alert.source == "drift"]
    for alert in found:
        if plan.by_environment and alert.tracking.environments is None:
            bound = {key: getattr(alert, key) for key in ("service", "agent", "window_start", "examples")}
            for (environment,) in connection.execute(query("watch/alert_environment"), bound).fetchall():
                alert.tracking.environments = [environment]
                changes.seen.append(alert)
    return found


def hand_over(drift_alerts: Sequence[Alert], plan: Plan, takeovers: Sequence[Takeover], changes: AlertChanges) -> None:
    """Make alerts follow an agent that started or stopped naming its environment."""
    for old, new, at in takeovers:
        for alert in drift_alerts:
            if _whose(alert, plan) == old and alert.window_start <= at:
                alert.tracking.environments = [new.environment or None]
                changes.seen.append(alert)


def _whose(alert: Alert, plan: Plan) -> Agent:
    """The agent whose looks continue or resolve the alert."""
    (environment,) = (plan.by_environment and alert.tracking.environments) or [None]
    return Agent(alert.service or "", alert.agent or "", environment or "")


def read_histories(
    connection: Connection, drift_alerts: Sequence[Alert], plan: Plan, pinned: Baseline | None
) -> dict[Agent, AlertHistory]:
    by_agent: dict[Agent, list[Alert]] = defaultdict(list)
    for alert in drift_alerts:
        by_agent[_whose(alert, plan)].append(alert)
    histories = {agent: _history(connection, plan, pinned, own) for agent, own in by_agent.items()}
    for history in histories.values():
        if history.active and not any(alert.tracking.accumulated for alert in history.active):
            history.bounds = replace(history.bounds, accumulate=False)
    return histories


def _history(connection: Connection, plan: Plan, pinned: Baseline | None, own: list[Alert]) -> AlertHistory:
    """The history of one agent, whose drift alerts are `own`.

    A frozen baseline is used while an alert is open, and after it resolves until the regression has left the rolling
    baseline: otherwise the recovery would count as drift. Accepting an alert starts the baseline afresh.
    """
    opened = [alert for alert in own if alert.state == "open"]
    accepted = [alert for alert in own if alert.state == "accepted"]
    resolved = [alert.closed_at for alert in own if alert.state == "resolved" and alert.closed_at]
    until = max([alert.last_seen for alert in own] + resolved)
    floors = [end - plan.window for end in resolved]
    if pinned:
        active = opened + [alert for alert in accepted if alert.closed_at and alert.closed_at > pinned.saved_at]
        return AlertHistory(
            BaselineBounds((pinned.since, pinned.until), max(floors, default=EPOCH)), None, active, until
        )

    name = (opened or own)[-1].tracking.frozen
    alongside = [alert for alert in accepted if alert.tracking.frozen == name]
    floors += [_reviewed_from(alert) for alert in accepted]
    floor = max(floors, default=EPOCH)
    if name and (opened or (not alongside and plan.since < floor)) and baselines.exists(connection, name):
        frozen = baselines.load(connection, name)
        if frozen.stratified_by == plan.by and not baselines.why_unfit(frozen, plan):
            return AlertHistory(BaselineBounds((frozen.since, frozen.until), floor), frozen, opened + alongside, until)
    return AlertHistory(BaselineBounds(None, floor), None, opened, until)


def _reviewed_from(alert: Alert) -> datetime:
    """The start of the changed runs in the last window, or pool of windows, that showed the alert."""
    return max(alert.onset or EPOCH, alert.last_seen - (alert.window_end - alert.window_start))


def review_look(
    connection: Connection, plan: Plan, look: Look, history: AlertHistory, changes: AlertChanges, now: datetime
) -> None:
    """Add to `changes` the alerts that the look fires, continues or resolves, and any baseline frozen for them."""
    continuing, new = set(), []
    for finding in look.findings:
        same = [alert for alert in history.active if _is_same_regression(alert, finding)]
        continuing |= {alert.id for alert in same}
        if not any(alert.state == "open" or not _has_doubled(connection, look, alert) for alert in same):
            new.append(finding)
    for alert in history.active:
        if alert.id in continuing:
            alert.last_seen, alert.tracking.recovery = plan.until, None
            changes.seen.append(alert)
        elif alert.state == "open":
            _review_recovery(connection, look, alert, changes)

    frozen = history.frozen
    if new and not frozen and not plan.baseline_is_pinned:
        frozen = _freeze(connection, plan, look, f"alert:{alerts.next_id(connection) + len(changes.fired)}")
        changes.frozen.append(frozen)
    changes.fired += [_alert(plan, finding, frozen, now) for finding in new]


def _is_same_regression(alert: Alert, finding: Finding) -> bool:
    """Whether the finding is the alert's regression again, though chance may have given it another headline."""
    known, headline = set(alert.tracking.features), finding.shifts[0].feature
    if headline.is_value:  # its threshold may be another
        return any(
            feature.basis == shift.feature.basis
            for feature in known
            for shift in finding.shifts
            if shift.feature.is_value
        )
    if finding.kind in ("new_tool", "error", "refusal", "argument") and headline.tool:
        return any((feature.kind, feature.tool) == (headline.kind, headline.tool) for feature in known)
    if any(shift.feature in known for shift in finding.shifts if shift.feature.tools or not headline.tools):
        return True
    of_paths = headline.basis == "paths" and any(feature.basis == "paths" for feature in known)
    return of_paths and (finding.is_diffuse or not set(alert.tools).isdisjoint(finding.tools))


def _look_for(alert: Alert, look: Look) -> Look:
    """The look, or its counterpart if that is of the kind that fired the alert."""
    return (alert.tracking.accumulated != look.comparison.accumulated and look.counterpart) or look


def _remaining_shift(connection: Connection, look: Look, alert: Alert) -> tuple[float, int] | None:
    """The share of the alert's original shift that this window shows, and the number of runs it was measured on."""
    tracking = alert.tracking
    shift = measure(connection, _look_for(alert, look), tracking.feature) if tracking.feature else None
    return ((shift.after - shift.before) / (tracking.after - tracking.before), shift.runs) if shift else None


def _has_doubled(connection: Connection, look: Look, alert: Alert) -> bool:
    left = _remaining_shift(connection, look, alert)
    return left is not None and left[0] >= 2


def _review_recovery(connection: Connection, look: Look, alert: Alert, changes: AlertChanges) -> None:
    """Only evidence resolves an alert. Windows too small to show that the regression is gone are added up."""
    if not (left := _remaining_shift(connection, look, alert)):
        return
    (part, runs), tracking, window = left, alert.tracking, _look_for(alert, look).comparison
    if (look.has_enough_runs or tracking.feature == INCOMPLETE) and _is_gone(tracking, part, runs):
        changes.resolved.append(alert)
        return
    so_far = tracking.recovery or Recovery(alert.last_seen, 0, 0)
    if window.window_start < so_far.until:  # a pool of windows, or one that is tested again: no run counts twice
        return
    runs, part = so_far.runs + runs, (so_far.remaining * so_far.runs + part * runs) / (so_far.runs + runs)
    if runs >= look.min_runs and _is_gone(tracking, part, runs):
        changes.resolved.append(alert)
    else:
        counted = (runs, part) if part <= _REMAINING_WHEN_RESOLVED else (0, 0)
        changes.recovering.append((alert, Recovery(window.window_end, *counted)))


def _is_gone(tracking: Tracking, part: float, runs: int) -> bool:
    """Whether so small a part of the shift, in so many runs, is a recovery and not chance."""
    before, after = tracking.before, tracking.after
    error = sqrt(after * (1 - after) / runs)
    return part <= _REMAINING_WHEN_RESOLVED and (1 - part) * abs(after - before) > _RECOVERY_Z * error


def _freeze(connection: Connection, plan: Plan, look: Look, name: str) -> Baseline:
    """The look's baseline as counts under `name`, so that the regression does not become part of it."""
    since, until = look.comparison.baseline_start, look.baseline_end
    # A regression may have begun before the window. Its slots are left out, if that leaves most of the baseline.
    onset = min(finding.onset or until for finding in look.findings)
    slot = plan.variables()["coarse"]
    if (before_onset := until + (onset - until) // slot * slot) > since + (until - since) / 2:
        until = min(until, before_onset)
    connection.execute(query("watch/freeze"), look.comparison.whose._asdict() | {"since": since, "until": until})
    # It holds one agent in one environment, whichever others the config picks now or later.
    where = tuple(pair for pair in plan.where if pair[0] != ENVIRONMENT)
    own = replace(plan, service=look.service, agent=None, where=where)
    return baselines.from_tally(connection, name, own, since, until)


def _alert(plan: Plan, finding: Finding, frozen: Baseline | None, now: datetime) -> Alert:
    look, marker = finding.look, finding.strongest
    features = [shift.feature for shift in finding.shifts]
    return Alert(
        source="drift",
        service=look.service,
        agent=look.agent,
        environment=look.environment,
        kind=finding.kind,
        message=finding.message,
        tools=finding.tools,
        evidence=finding.evidence,
        causes=finding.causes,
        examples=finding.examples,
        baseline_examples=finding.baseline_examples,
        onset=finding.onset,
        window_start=look.comparison.window_start,
        window_end=look.comparison.window_end,
        baseline_start=look.comparison.baseline_start,
        baseline_end=look.baseline_end,
        opened_at=now,
        last_seen=look.comparison.window_end,
        tracking=Tracking(
            marker.before,
            marker.after,
            marker.feature,
            features,
            frozen.name if frozen else None,
            accumulated=look.comparison.accumulated,
            environments=[look.environment] if plan.by_environment else None,
            risen=[shift.feature for shift in finding.shifts if shift.rose],
        ),
    )
