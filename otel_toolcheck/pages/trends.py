"""Runs and verdicts over time, and the releases and models that arrived meanwhile."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any, NamedTuple, Self

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.pages.scope import Row, Scope
from otel_toolcheck.pages.verdicts import STATUSES, Source
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts

_STEP_SECONDS = (1, 5, 15, 30, 60, 120, 300, 600, 1800, *(3600 * hours for hours in (1, 2, 3, 4, 6, 12, 24, 48, 168)))
_MOST_BUCKETS = 64
_MOST_CHANGES = 60
# A value that comes back, or a model, is news only if this many of its runs would have been expected meanwhile.
_MISSED_RUNS = 8


@dataclass(frozen=True)
class Buckets:
    origin: datetime
    step: timedelta
    count: int

    @classmethod
    def over(cls, scope: Scope) -> Self:
        least = (scope.until - scope.since) / (_MOST_BUCKETS - 1)
        steps = (timedelta(seconds=seconds) for seconds in _STEP_SECONDS)
        step = next((step for step in steps if step >= least), timedelta(days=least.days + 1))
        midnight = scope.since.replace(hour=0, minute=0, second=0, microsecond=0)
        origin = scope.since - (scope.since - midnight) % step
        return cls(origin, step, -((origin - scope.until) // step))

    def start(self, bucket: int) -> datetime:
        return self.origin + bucket * self.step

    def parameters(self) -> dict[str, Any]:
        return {"origin": self.origin, "step_us": self.step // timedelta(microseconds=1)}


class Change(NamedTuple):
    time: datetime
    what: str  # release or model
    before: str | None
    after: str


@dataclass
class Trend:
    scope: Scope
    buckets: Buckets
    contract: str | None = None  # None counts each run at its worst verdict
    counts: dict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by bucket and status
    changes: list[Change] = field(default_factory=list)
    outside: Counter[str] = field(default_factory=Counter)  # conversations that end beyond the scope, by status
    is_partial: bool = False  # some runs were not judged, so the counts of verdicts are lower bounds

    @property
    def totals(self) -> Counter[str]:
        return sum(self.counts.values(), self.outside.copy())

    @property
    def worst(self) -> int:
        """The rank of its worst status. It cannot pass while some runs are not judged."""
        totals = self.totals
        rank = max((rank for rank, status in enumerate(STATUSES) if totals[status]), default=0)
        return 0 if self.is_partial and STATUSES[rank] in ("pass", "waived") else rank

    def worst_first(self) -> list[int]:
        """A key to sort by."""
        totals = self.totals
        return [-totals[status] for status in STATUSES[::-1]]


class Traffic(NamedTuple):
    trends: list[Trend]  # one for each of the busiest agents, with every run still unjudged
    agents: int  # how many there are in all

    @property
    def worst_first(self) -> list[Trend]:
        return sorted(self.trends, key=Trend.worst_first)


def traffic(connection: Connection, scope: Scope, most: int) -> Traffic:
    buckets, trends = Buckets.over(scope), []
    rows = list(dicts(connection, query("pages/traffic"), buckets.parameters() | {"most": most}))
    for (service, agent), grouped in groupby(rows, lambda row: (row["service"], row["agent"])):
        own = list(grouped)
        trend = Trend(replace(scope, service=service, agent=agent), buckets)
        for row in own:
            trend.counts[row["bucket"]]["unjudged"] += row["runs"]
        trend.changes = _fewest([*_arrivals(own, "release"), *_arrivals(own, "model")])
        trends.append(trend)
    return Traffic(trends, rows[0]["agents"] if rows else 0)


def add_verdicts(connection: Connection, source: Source, trends: list[Trend]) -> None:
    if not trends:
        return
    by_agent = {(trend.scope.service, trend.scope.agent): trend for trend in trends}
    for service, agent, bucket, rank, runs in connection.execute(
        query("pages/statuses"), trends[0].buckets.parameters()
    ).fetchall():
        if trend := by_agent.get((service, agent)):
            counts = trend.counts[bucket]
            counts[STATUSES[rank]] += runs
            counts["unjudged"] -= runs
    for trend in trends:
        trend.is_partial = source.is_partial() and trend.totals["unjudged"] > 0


def of_contracts(connection: Connection, source: Source, contract: str | None = None) -> dict[str, Trend]:
    """The trend of that contract, or of each. One that judged no run is there too, as it is likely to be a mistake."""
    scope, buckets = source.scope, Buckets.over(source.scope)
    names = [contract] if contract else source.loaded | source.stored
    trends = {name: Trend(scope, buckets, name, is_partial=source.is_partial(name)) for name in names}
    for row in dicts(connection, query("pages/tallies"), buckets.parameters() | {"contract": contract}):
        trend = trends[row["contract"]]
        counts = trend.outside if row["bucket"] is None else trend.counts[row["bucket"]]
        counts[STATUSES[row["rank"]]] = row["runs"]
    return trends


def changes_of(trends: list[Trend]) -> list[Change]:
    """The releases and models that arrived in several agents' trends, each listed once."""
    changes = sorted((change for trend in trends for change in trend.changes), key=lambda change: change.time)
    return _fewest(list({change[1:]: change for change in reversed(changes)}.values()))


def _fewest(changes: list[Change]) -> list[Change]:
    kept = sorted(changes, key=lambda change: (change.what == "release", change.time))[-_MOST_CHANGES:]
    return sorted(kept, key=lambda change: change.time)


def _arrivals(rows: list[Row], what: str) -> list[Change]:
    """When a value first shows, or comes back after a long absence. `rows` are in order of time."""
    runs: dict[int, Counter[str]] = defaultdict(Counter)
    first: dict[tuple[int, str], datetime] = {}
    for row in rows:
        if row[what] is not None:
            runs[row["bucket"]][row[what]] += row["runs"]
            first.setdefault((row["bucket"], row[what]), row["first"])
    changes, so_far, leader = [], 0, None
    seen_at: dict[str, int] = {}
    for bucket, counts in runs.items():
        for value, number in counts.items():
            missed = (so_far - seen_at.get(value, 0)) * number / counts.total()
            if leader and (missed >= _MISSED_RUNS or (what == "release" and value not in seen_at)):
                changes.append(Change(first[bucket, value], what, leader, value))
        so_far += counts.total()
        seen_at |= dict.fromkeys(counts, so_far)
        leader = counts.most_common(1)[0][0]
    return changes
