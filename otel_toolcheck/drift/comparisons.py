"""Choosing each agent's window and baseline: how many windows to pool, and whether to stratify by time of day."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift.plan import EPOCH, Plan
from otel_toolcheck.drift.results import Comparison, Look
from otel_toolcheck.sql import query

Agent = tuple[str, str]  # service and agent; empty where the spans name none

# A window with less than this share of the pooled windows' mean runs is a gap in traffic, and is not pooled.
_LEAST_PART_OF_POOL = 1 / 3


@dataclass(frozen=True)
class BaselineBounds:
    """Limits on one agent's baseline, beyond those of the plan."""

    pinned: tuple[datetime, datetime] | None = None  # the start and end of a saved baseline
    not_before: datetime = EPOCH  # earlier runs predate an accepted change, or belong to a resolved regression


class _Volume(NamedTuple):
    side: int | None
    slot: datetime
    runs: int


def plan_looks(
    connection: Connection, plan: Plan, by_agent: Mapping[Agent, BaselineBounds], default: BaselineBounds
) -> list[Look]:
    """One empty Look for each agent. An agent whose windows are pooled gets two: the pool, then the last window."""
    volumes: dict[Agent, list[_Volume]] = defaultdict(list)
    for service, agent, *volume in connection.execute(query("drift/volumes")).fetchall():
        volumes[service, agent].append(_Volume(*volume))
    named = sorted((key for key in volumes if key[1]), key=lambda key: sum(volume.runs for volume in volumes[key]))
    busiest = dict(named)

    looks: list[Look] = []
    for (service, agent), own in volumes.items():
        bounds = by_agent.get((service, agent), default)
        pooled = _windows_to_pool(own, plan, bounds)
        for windows in sorted({pooled, 1}, reverse=True):
            start = plan.until - windows * plan.window
            first, last = bounds.pinned or (min(start, max(plan.since, bounds.not_before)), start)
            comparison = Comparison(
                look=len(looks),
                service=service,
                agent=agent,
                baseline_start=first,
                window_start=start,
                window_end=plan.until,
                alpha=plan.alpha if pooled == 1 else plan.alpha / 2,
                pinned=bounds.pinned is not None,
                adopts=busiest.get(service) == agent,
            )
            looks.append(Look(_seasonal(comparison, own, plan), plan.until if plan.compare else last, plan.min_runs))
    return looks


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
