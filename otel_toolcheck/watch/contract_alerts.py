"""Alerts on contracts that fail: one at a time for each agent, environment and contract."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import alerts, times
from otel_toolcheck.alerts import CAUSE_WIDTH, Alert, Event, Tracking
from otel_toolcheck.drift.statistics import Table, score
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.store.selection import Selection
from otel_toolcheck.store.unlanded import Unlanded
from otel_toolcheck.text import count, shorten
from otel_toolcheck.watch import failures, progress, retired
from otel_toolcheck.watch.config import Config
from otel_toolcheck.watch.failures import Alike, Judged, Part, total

_SHOWN_CAUSES = 5  # the message and the four lines of evidence that every kind of notification shows
_BASELINE = timedelta(days=1)
# An accepted share of failures alerts again when it has clearly doubled.
_WORSE_Z = 3
_ACCEPTED_RUNS = 1000
# A quiet window proves that accepted failures have stopped only if it could have been expected to hold this many.
_EXPECTED_FAILURES = 5


def review(
    connection: Connection, config: Config, names: Collection[str], unlanded: Unlanded, now: datetime
) -> list[Event]:
    """Fire, keep or end the alerts of the contracts with these names. Call it in a transaction."""
    state, reviewed = progress.read(connection), times.now()
    checkpoints = {name: state.checkpoints[name] for name in names}
    earlier = [old for old in alerts.read_alerts(connection) if old.source == "contract" and old.contract in names]
    stored = {old.id: msgspec.json.encode(old) for old in earlier}
    accepted = alerts.accepted(earlier)

    events = []
    for old in [*accepted, *(old for old in earlier if old.state == "open")]:
        if config.by_environment and old.tracking.environments is None:
            _find_environments(connection, old)
        checkpoint = checkpoints[old.contract or ""]
        if old.state == "open" and (reason := retired.why_no_longer_failing(connection, old, checkpoint)):
            events += alerts.close(connection, old, "closed", now, now, reason)

    until = now - config.settle
    one = _Review(connection, config, unlanded, until - config.failures.window, until, now, earlier, accepted)
    # These have ended without a recovery, and may have hidden other causes while they were open.
    follow_ups = [old for old in [*accepted, *(event.alert for event in events)] if old.tracking.failing_since]
    every = failures.read(connection, checkpoints, follow_ups, (one.since, now), pooled=not config.by_environment)
    for judged in every:
        one.review_accepted(judged)
    quiet = [judged for judged in every if not any(old.state == "open" and judged.is_about(old) for old in earlier)]
    for old in earlier:
        if old.state == "open":
            events += one.review_open(old, [judged for judged in every if judged.is_about(old)])
    events += [event for judged in quiet if (event := one.fire_if_failing(judged))]

    for old in follow_ups:
        old.tracking.failing_since = None
    for old in earlier:
        if msgspec.json.encode(old) != stored[old.id]:
            alerts.update(connection, old)
    state.alerted = reviewed
    for checkpoint in checkpoints.values():
        checkpoint.alerted, checkpoint.changed = reviewed, None
    progress.write(connection, state)
    return events


def _find_environments(connection: Connection, alert: Alert) -> None:
    """Narrow an alert that was fired for all environments together to those whose failures it reported."""
    is_open = alert.state == "open"
    until = max(alert.window_end, alert.last_seen) if is_open else alert.window_end
    found = failures.during(connection, alert, alert.window_start, until)
    environments = [each.environment for each in found if is_open or alert.shows(each.cause)]
    alert.tracking.environments = list(dict.fromkeys(environments)) or None


@dataclass
class _Review:
    """One round's decisions. They change the alerts in `earlier`, which the caller stores."""

    connection: Connection
    config: Config
    unlanded: Unlanded
    since: datetime
    until: datetime
    now: datetime
    earlier: list[Alert]
    accepted: list[Alert]

    def review_accepted(self, judged: Judged) -> None:
        """End the acceptance of failures that have clearly doubled, or have stopped."""
        for old in [old for old in self.accepted if judged.is_about(old)]:

            def is_accepted(environment: str | None, cause: str, old: Alert = old) -> bool:
                return old.covers(environment) and old.shows(cause)

            failing, share = judged.failures(is_accepted, self.config.failures.tolerate), old.tracking.after
            doubled = any(_has_doubled(total(rows), judged.runs(part), share) for part, rows in failing.items())
            is_telling = self._is_evidence(judged) and judged.runs("recent") * share >= _EXPECTED_FAILURES
            if doubled or (is_telling and not failing):
                old.tracking.ended = judged.pooled or old.leave(judged.environment)

    def review_open(self, old: Alert, own: Sequence[Judged]) -> list[Event]:
        """Keep the alert open, or end it once each of its environments has runs that no longer fail."""
        # A run that is dated in the future says nothing of the present.
        failing = [[rows for part, rows in self._unaccepted(judged).items() if part != "ahead"] for judged in own]
        if starts := [row.first for parts in failing for rows in parts for row in rows]:
            old.last_seen = self.until
            old.tracking.failing_since = min(old.tracking.failing_since or old.window_start, *starts)
        over = [judged for judged, parts in zip(own, failing, strict=True) if not parts and self._is_evidence(judged)]
        if old.tracking.environments is None or not self.config.by_environment:
            has_ended = bool(over) and not starts
        else:
            has_ended = any(old.leave(judged.environment) for judged in over)
        if not has_ended:
            return []
        if any(old.shows(cause) for judged in over for row in judged.rows for cause in row.waived):
            return alerts.close(self.connection, old, "closed", self.now, self.now, retired.WAIVED)
        return alerts.close(self.connection, old, "resolved", self.until, self.now)

    def fire_if_failing(self, judged: Judged) -> Event | None:
        if not (failing := self._unaccepted(judged)):
            return None
        alert = self._alert(judged, failing)
        if not any(judged.is_about(old) for old in self.earlier):
            self._backdate_onset(judged, alert)
        return alerts.fire(self.connection, alert, [target.label for target in self.config.notify])

    def _unaccepted(self, judged: Judged) -> dict[Part, list[Alike]]:
        own = [old for old in self.accepted if judged.is_about(old) and not old.tracking.ended]

        def is_news(environment: str | None, cause: str) -> bool:
            return not any(old.covers(environment) and old.shows(cause) for old in own)

        return judged.failures(is_news, self.config.failures.tolerate)

    def _is_evidence(self, judged: Judged) -> bool:
        """Whether the window has judged runs, and lacks no spans."""
        return judged.runs("recent") > 0 and not self.unlanded.affecting(Selection(judged.service, self.since))

    def _backdate_onset(self, judged: Judged, alert: Alert) -> None:
        """A first alert may be about failures that began before anybody watched."""
        subject = {"service": alert.service, "agent": alert.agent, "contract": alert.contract}
        subject_in = {"pooled": judged.pooled, "environment": alert.environment, "since": alert.window_start}
        limits = {"window": self.config.failures.window, "tolerate": self.config.failures.tolerate}
        if onset := scalar(self.connection, query("watch/onset"), subject | subject_in | limits):
            alert.onset, alert.baseline_start, alert.baseline_end = onset, onset - _BASELINE, onset

    def _alert(self, judged: Judged, failing: dict[Part, list[Alike]]) -> Alert:
        """The alert on the first part that fails. Causes that only the other parts have follow its own."""
        part, rows = next(iter(failing.items()))
        in_part, since, until = [row for row in judged.rows if row.part == part], self.since, self.until
        if part != "recent":
            since, until = min(row.first for row in in_part), max(row.last for row in in_part) + timedelta(seconds=1)
        causes: dict[str, tuple[str, int]] = {}
        for each in failing.values():
            for (cause, rule), runs in _commonest(each):
                causes.setdefault(cause, (rule, runs))
        first, *others = shown = list(causes)[:_SHOWN_CAUSES]
        share = f"{total(rows):,} of {count(judged.runs(part), 'run')}"
        share += " dated in the future" if part == "ahead" else ""
        return Alert(
            source="contract",
            service=judged.service,
            agent=judged.agent,
            environment=judged.environment,
            contract=judged.contract,
            kind=causes[first][0],
            message=f"the contract {judged.contract} failed in {share}: {shorten(first, CAUSE_WIDTH)}",
            evidence=[f"{shorten(cause, CAUSE_WIDTH)} ({count(causes[cause][1], 'run')})" for cause in others],
            examples=failures.latest_runs(rows),
            baseline_examples=failures.latest_runs(row for row in in_part if row.passed),
            onset=min(row.first for row in rows),
            window_start=since,
            window_end=until,
            baseline_start=since - _BASELINE,
            baseline_end=since,
            opened_at=self.now,
            last_seen=min(until, self.now),
            tracking=Tracking(
                0,
                total(rows) / judged.runs(part),
                environments=None if judged.pooled else [judged.environment],
                causes=[alerts.digest(cause) for cause in shown],
                failing_since=min(row.first for each in failing.values() for row in each),
            ),
        )


def _commonest(rows: Sequence[Alike]) -> list[tuple[tuple[str, str], int]]:
    """Each cause and its rule, with the number of runs that have it."""
    runs: Counter[tuple[str, str]] = Counter()
    for row in rows:
        runs.update(dict.fromkeys(row.failed, row.runs))
    return sorted(runs.items(), key=lambda item: (item[1], item[0]), reverse=True)


def _has_doubled(failed: int, runs: int, accepted_share: float) -> bool:
    doubled = round(min(1, 2 * accepted_share) * _ACCEPTED_RUNS)
    return score([Table(_ACCEPTED_RUNS, runs, doubled, failed)]) > _WORSE_Z
