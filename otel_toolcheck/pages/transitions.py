"""Which tool follows which, in a window and in its baseline."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.pages.scope import Scope
from otel_toolcheck.sql import query

# A side with more runs is sampled evenly, which leaves its shares right to about half a point.
SAMPLE = 40_000
_MOST_ROWS = 5000
# Strict, as a page shows hundreds of steps at once. It only guides the eye: alerts come from `toolcheck drift`.
_CHANGED_Z = 4.0
_LEAST_CHANGE = 0.005
_LEAST_RELATIVE_CHANGE = 0.15  # among very many runs, any difference at all is significant

# The steps that a drift alert names, each with whether it rose, if that is known.
Alerted = Mapping[tuple[str, str | None], bool | None]


@dataclass(frozen=True)
class Step:
    """An empty name is the start or the end. With no target, it stands for every run that uses the tool."""

    source: str
    target: str | None
    before_runs: int
    after_runs: int
    baseline: int
    window: int
    is_marked: bool | None = None  # as an alert decides; with None, the shares do

    @property
    def before(self) -> float:
        return self.before_runs / (self.baseline or 1)

    @property
    def after(self) -> float:
        return self.after_runs / (self.window or 1)

    @cached_property
    def z(self) -> float:
        if not (self.baseline and self.window):
            return 0
        # Shares are compared on the arcsine scale, where one stray run in a small window is no surprise.
        shift = 2 * (math.asin(math.sqrt(self.after)) - math.asin(math.sqrt(self.before)))
        return shift / math.sqrt(1 / self.baseline + 1 / self.window)

    @cached_property
    def change(self) -> str | None:
        before, after = self.before, self.after
        room = min(max(before, after), 1 - min(before, after))
        is_large = abs(after - before) >= max(_LEAST_CHANGE, _LEAST_RELATIVE_CHANGE * room)
        if not self.z or not (is_large and abs(self.z) >= _CHANGED_Z if self.is_marked is None else self.is_marked):
            return None
        if self.z > 0:
            return "rose" if self.before_runs else "new"
        return "fell" if self.after_runs else "gone"


@dataclass(frozen=True)
class Transitions:
    scope: Scope
    baseline_scope: Scope
    baseline: int  # runs with a path
    window: int
    left_out: int
    steps: list[Step]  # the changed ones first, then the commonest
    tools: dict[str, Step]

    @property
    def is_sampled(self) -> bool:
        return max(self.baseline, self.window) > SAMPLE

    @property
    def changed(self) -> list[Step]:
        return [step for step in self.steps if step.change]

    def around(self, tool: str | None) -> list[Step]:
        """The steps into and out of a tool; with none, all of them."""
        return [step for step in self.steps if tool is None or tool in (step.source, step.target)]

    def scope_of(self, step: Step) -> Scope:
        """The scope that holds the step's runs."""
        return self.scope if step.after_runs else self.baseline_scope


def one_in(runs: int) -> int:
    return max(math.ceil(runs / SAMPLE), 1)


def compare(
    connection: Connection,
    scope: Scope,
    since: datetime,
    until: datetime,
    alerted: Alerted | None = None,
) -> Transitions:
    """The scope's runs against those of the same traffic from `since` to `until`.

    The drift test allows for the mix of traffic, and these plain shares do not. So `alerted` decides what has changed.
    """
    scope.apply(connection)
    sides = {"baseline_since": since, "baseline_until": until}
    [(baseline, window, left_out)] = connection.execute(query("pages/path_counts"), sides).fetchall()
    sampling = {"baseline_one_in": one_in(baseline), "window_one_in": one_in(window), "most": _MOST_ROWS}
    rows = connection.execute(query("pages/transitions"), sides | sampling).fetchall()
    steps = [Step(source, target, before, after, rows[0][2], rows[0][3]) for source, target, before, after in rows[1:]]
    if alerted:
        steps = [replace(step, is_marked=_is_marked(step, alerted)) for step in steps]
    steps.sort(key=lambda step: (-abs(step.z) if step.change else 0, -step.after, -step.before))
    tools = {step.source: step for step in steps if step.target is None}
    between = [step for step in steps if step.target is not None]
    return Transitions(scope, scope.during(since, until), baseline, window, left_out, between, tools)


def _is_marked(step: Step, alerted: Alerted) -> bool | None:
    """Whether the alert names the step, and its shares moved the same way. One that came or went speaks for itself."""
    if (step.source, step.target) in alerted:
        return alerted[step.source, step.target] in (None, step.z > 0)
    return False if step.before_runs and step.after_runs else None
