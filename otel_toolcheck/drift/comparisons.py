"""Choosing each agent's window and baseline: how many windows to pool, and whether to stratify by time of day."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift.plan import ACCUMULATED, DAY, EPOCH, Plan
from otel_toolcheck.drift.results import Agent, Comparison, Look
from otel_toolcheck.sql import query

# A window with less than this share of the pooled windows' mean runs is a gap in traffic, and is not pooled.
_LEAST_PART_OF_POOL = 1 / 3
_FOR_ACCUMULATED = 0.2  # of alpha
_LEAST_BASELINE = 7  # windows, for an accumulated look


@dataclass(frozen=True)
class BaselineBounds:
    """Limits on one agent's baseline, beyond those of the plan."""

    pinned: tuple[datetime, datetime] | None = None  # the start and end of a saved baseline
    not_before: datetime = EPOCH  # earlier runs predate an accepted change, or belong to a resolved regression
    accumulate: bool = True  # False while the last windows hold a regression that is known already


class _Volume(NamedTuple):
    side: int | None
    slot: datetime
    runs: int


def plan_looks(
    connection: Connection, plan: Plan, by_agent: Mapping[Agent, BaselineBounds], default: BaselineBounds
) -> list[Look]:
    """One empty Look for each agent. A small one may get up to three: a pool, the last window, and many windows."""
    volumes: dict[Agent, list[_Volume]] = defaultdict(list)
    for service, agent, environment, *volume in connection.execute(query("drift/volumes")).fetchall():
        volumes[Agent(service, agent, environment)].append(_Volume(*volume))
    named = sorted((key for key in volumes if key.agent), key=lambda key: sum(volume.runs for volume in volumes[key]))
    busiest = {(key.service, key.environment): key for key in named}

    looks: list[Look] = []
    for whose, own in volumes.items():
        bounds = by_agent.get(whose, default)
        # The older runs of a small agent are for its accumulated look alone.
        recent = [volume for volume in own if volume.side is not None or volume.slot >= plan.since]
        if not recent:
            continue
        pooled = _windows_to_pool(recent, plan, bounds)
        shares = dict.fromkeys((pooled, 1), 1 if pooled == 1 else 0.5)  # of alpha, by the number of windows
        if (accumulated := _windows_to_accumulate(own, plan, bounds)) > pooled:
            shares = {windows: share * (1 - _FOR_ACCUMULATED) for windows, share in shares.items()}
            shares[accumulated] = _FOR_ACCUMULATED
        for windows, share in shares.items():
            start, since = plan.until - windows * plan.window, plan.reach if windows > pooled else plan.since
            if windows > pooled:
                since = max(since, min(volume.slot for volume in own))
            first, last = bounds.pinned or (min(start, max(since, bounds.not_before)), start)
            comparison = Comparison(
                look=len(looks),
                service=whose.service,
                agent=whose.agent,
                environment=whose.environment,
                baseline_start=first,
                window_start=start,
                window_end=plan.until,
                alpha=plan.alpha * share,
                pinned=bounds.pinned is not None,
                adopts=busiest.get((whose.service, whose.environment)) == whose,
                day=(DAY if plan.compare else plan.window).total_seconds(),
                accumulated=windows > pooled,
            )
            looks.append(Look(_seasonal(comparison, own, plan), plan.until if plan.compare else last, plan.min_runs))
    return looks


def _windows_to_accumulate(volumes: list[_Volume], plan: Plan, bounds: BaselineBounds) -> int:
    """How many of a small agent's latest windows to test as one: as many as leave it a baseline."""
    live = [volume for volume in volumes if volume.side is None and volume.slot < plan.until]
    if not (plan.accumulate and bounds.accumulate and live):
        return 0
    if sum(volume.runs for volume in live if volume.slot >= plan.since) >= plan.few_runs:
        return 0
    if bounds.pinned:
        return min(ACCUMULATED, (plan.until - max(bounds.not_before, bounds.pinned[1])) // plan.window)
    earliest = max(bounds.not_before, min(volume.slot for volume in live))
    return min(ACCUMULATED, (plan.until - earliest) // plan.window - _LEAST_BASELINE)


def _windows_to_pool(volumes: list[_Volume], plan: Plan, bounds: BaselineBounds) -> int:
    """How many of the latest windows to merge in order to reach the plan's least number of runs."""

    def runs_in(windows: int) -> int:
        start = plan.until - windows * plan.window
        return sum(volume.runs for volume in volumes if volume.side is None and volume.slot >= start)

    earliest = max(bounds.not_before, bounds.pinned[1]) if bounds.pinned else bounds.not_before
    live = sum(volume.runs for volume in volumes if volume.side is None and volume.slot >= earliest)
    own, chosen = runs_in(1), 1
    for windows in range(2, min(plan.most_pooled, (plan.until - earliest) // plan.window) + 1):
        pooled = runs_in(windows)
        # Incomplete runs and new intents are left out later, so the pool aims a little higher than the minimum.
        if runs_in(chosen) >= plan.min_runs * (1 if chosen == 1 else 1.5):
            break
        if not bounds.pinned and pooled > live / 2:
            break
        if pooled > runs_in(chosen) and own >= _LEAST_PART_OF_POOL * pooled / windows:
            chosen = windows
    return chosen


def _seasonal(comparison: Comparison, volumes: list[_Volume], plan: Plan) -> Comparison:
    """The comparison with its season set, if the plan asks for one or the baseline has the runs for it."""
    period, step = plan.period, plan.step
    if period is None:
        return comparison
    origin = EPOCH if plan.baseline_is_pinned else plan.window_start
    if plan.season == "auto":
        by_side: list[dict[int, int]] = [defaultdict(int), defaultdict(int)]
        for side, slot, runs in volumes:
            if side is None and slot < (comparison.window_start if comparison.pinned else comparison.baseline_start):
                continue
            by_side[slot >= comparison.window_start if side is None else side][(slot - origin) % period // step] += runs
        baseline, window = by_side
        like = sum(baseline.get(phase, 0) for phase in window)
        covered = sum(runs for phase, runs in window.items() if phase in baseline)
        if like < plan.min_runs or covered < sum(window.values()) / 2:
            return comparison
    return replace(comparison, season=period / timedelta(seconds=1), step=step.total_seconds(), origin=origin)
