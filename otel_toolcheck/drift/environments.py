"""Keeping an agent's history when it starts or stops naming its environment, or its baseline was saved without one.

Each environment is compared only with itself, and the runs that name none are one more. These functions change the
environment of rows of the tally where that would leave the same deployment with no baseline.
"""

from collections import Counter, defaultdict
from datetime import datetime
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift.plan import Plan
from otel_toolcheck.drift.results import Agent
from otel_toolcheck.sql import query

# Traffic that took another's place runs at its rate, within this factor, and leaves it less than one run in so many.
_ABOUT = 4
_OF_AGENT = "service = $service AND agent = $agent AND environment = $old"

_Runs = dict[str, Counter[datetime]]  # of one agent: by environment, then by slot


class Takeover(NamedTuple):
    """From the slot `at` on, the runs of `old` went on as those of `new`. One of the two names no environment."""

    old: Agent
    new: Agent
    at: datetime


def follow_takeovers(connection: Connection, plan: Plan) -> list[Takeover]:
    """Give the earlier runs of each agent that started or stopped naming its environment to the one that took over."""
    connection.execute(query("drift/unplaced"))
    found = []
    for (service, agent), runs in _runs(connection, side=None).items():
        if change := _takeover(runs, plan.until):
            old, new, at = change
            for table in ("drift_tally", "drift_folded"):
                connection.execute(
                    f"UPDATE {table} SET environment = $new WHERE {_OF_AGENT} AND side IS NULL AND slot <= $at",
                    {"service": service, "agent": agent, "old": old, "new": new, "at": at},
                )
            found.append(Takeover(Agent(service, agent, old), Agent(service, agent, new), at))
    return found


def lend_baseline(connection: Connection, plan: Plan) -> dict[Agent, str]:
    """Give an environment that the pinned baseline lacks a copy of its busiest, if one of the two has no name.

    A named one is lent only once its own runs have all but stopped. Returns whose rows each borrower got.
    """
    live, lent = _runs(connection, side=None), {}
    for (service, agent), saved in _runs(connection, side=0).items():
        old = max(saved, key=lambda name: saved[name].total())
        now = {name: runs.total() for name, runs in live[service, agent].items()}
        new = [name for name in now if name not in saved]
        if old:
            has_stopped = not plan.environments and _ABOUT * now.get(old, 0) < now.get("", 0)
            new = [name for name in new if not name and has_stopped]
        bound = {"service": service, "agent": agent, "old": old}
        for name in new:
            connection.execute(
                f"INSERT INTO drift_tally SELECT * REPLACE ($new AS environment) FROM drift_tally "
                f"WHERE {_OF_AGENT} AND side = 0",
                bound | {"new": name},
            )
            lent[Agent(service, agent, name)] = old
        if new and old not in now:
            connection.execute(f"DELETE FROM drift_tally WHERE {_OF_AGENT}", bound)
    return lent


def _runs(connection: Connection, side: int | None) -> dict[tuple[str, str], _Runs]:
    """By service and agent. The side is None for runs that were read from the store, and 0 for a saved baseline's."""
    found: dict[tuple[str, str], _Runs] = defaultdict(lambda: defaultdict(Counter))
    rows = connection.execute(
        """SELECT service, agent, environment, slot, sum(runs)::BIGINT FROM drift_tally
        WHERE side IS NOT DISTINCT FROM $side::INTEGER GROUP BY ALL ORDER BY ALL""",
        {"side": side},
    )
    for service, agent, environment, slot, runs in rows.fetchall():
        found[service, agent][environment][slot] = runs
    return found


def _takeover(runs: _Runs, until: datetime) -> tuple[str, str, datetime] | None:
    """The environment that gave way, the one that took its place, and the first slot of that one."""
    if "" not in runs:
        return None
    slots = sorted({slot for own in runs.values() for slot in own})
    for new, own in runs.items():
        at = min(own)
        if at in (slots[0], slots[-1]):
            continue
        # The slot of the change holds runs of both, so it counts on neither side.
        before = {name: sum(count for slot, count in runs[name].items() if slot < at) for name in runs}
        after = {name: sum(count for slot, count in runs[name].items() if slot > at) for name in runs}
        old = max(before, key=before.__getitem__) if not new else ""
        expected = before[old] * ((until - slots[slots.index(at) + 1]) / (at - slots[0]))
        is_in_its_place = after[new] == max(after.values()) and expected / _ABOUT <= after[new] <= expected * _ABOUT
        if is_in_its_place and _ABOUT * after[old] < min(expected, after[new]):
            return old, new, at
    return None
