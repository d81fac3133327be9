"""Slot a finding began, what changed with it, and runs that show it."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from math import log, sqrt
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift.results import Cause, Finding
from otel_toolcheck.drift.sentences import cause_sentence
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import load_rows

_MARKED = {"finding": "INTEGER", "look": "INTEGER", "direction": "INTEGER"} | dict.fromkeys(
    ("kind", "tool", "detail", "basis"), "VARCHAR"
)
# A cause tells the affected runs apart about as well as the onset does, and nearly as well as the best cause.
_SHARE_OF_ONSET_Z = 0.75
_SHARE_OF_BEST_Z = 0.95
_LEAST_Z = 3.0
_MOST_CAUSES = 5

Slot = tuple[int, datetime]  # the side (0 baseline, 1 window) and the slot's start


class _Cell(NamedTuple):
    runs: int
    residual: float
    variance: float
    first_seen: datetime | None


class _Candidate(NamedTuple):
    """A possible cause, and how well it predicts which runs are affected."""

    z: float
    cause: Cause
    arrived: datetime | None  # when the value was first seen, if it is new


def explain(connection: Connection, findings: Sequence[Finding], *, over_time: bool) -> None:
    """Fill in examples, causes and, where the two sides follow each other in time, onsets."""
    if not findings:
        return
    marked = [
        found.strongest.feature._asdict()
        | {"finding": number, "look": found.look.comparison.look, "direction": 1 if found.strongest.rose else -1}
        for number, found in enumerate(findings)
    ]
    load_rows(connection, "drift_marked", _MARKED, marked)
    connection.execute(query("drift/explain"))
    for number, side, examples in connection.execute(query("drift/examples")).fetchall():
        (findings[number].examples if side else findings[number].baseline_examples).extend(examples)

    timelines: dict[int, dict[Slot, _Cell]] = defaultdict(dict)
    for number, side, slot, *cell in connection.execute(query("drift/timeline")).fetchall():
        timelines[number][side, slot] = _Cell(*cell)
    conditions: dict[int, dict[tuple[str, str], dict[str | None, dict[Slot, _Cell]]]] = defaultdict(dict)
    rows = connection.execute(query("drift/suspects")).fetchall()
    for (number, attribute, tool, value), own in groupby(rows, lambda row: row[:4]):
        conditions[number].setdefault((attribute, tool), {})[value] = {row[4:6]: _Cell(*row[6:]) for row in own}

    for number, timeline in timelines.items():
        finding = findings[number]
        starts = list(timeline) if over_time else [min(when for when in timeline if when[0])]
        onset_z, onset = _best_split(timeline, starts)
        candidates = [
            candidate
            for (attribute, tool), values in conditions[number].items()
            if (candidate := _likeliest(attribute, tool, _Condition(values, timeline), onset))
        ]
        # Among equals, the definition or function of a tool that the finding names says most.
        candidates.sort(key=lambda one: (-round(one.z, 6), one.cause.tool not in finding.tools, bool(one.cause.tool)))
        needed = max(_LEAST_Z, _SHARE_OF_ONSET_Z * onset_z, _SHARE_OF_BEST_Z * candidates[0].z) if candidates else 0
        named = [candidate for candidate in candidates if candidate.z >= needed][:_MOST_CAUSES]
        finding.causes = [candidate.cause for candidate in named]
        if over_time:
            arrived = named[0].arrived if named else None
            affected = (cell.first_seen for when, cell in timeline.items() if when >= onset and cell.first_seen)
            finding.onset = arrived or next(affected, onset[1])


def _z(residual: float, exposed: float, exposed_squared: float, variance: float) -> float:
    """The score test of an exposure, from sums of residual * exposure and of variance * its powers."""
    spread = exposed_squared - exposed**2 / variance if variance else 0
    return residual / sqrt(spread) if spread > 1e-9 else 0.0


def _best_split(timeline: dict[Slot, _Cell], starts: Sequence[Slot]) -> tuple[float, Slot]:
    """The slot from which on the affected runs most likely became commoner, and the z of that split."""
    variance = sum(cell.variance for cell in timeline.values())
    allowed, splits = set(starts), []
    residual = later = 0.0
    for when, cell in reversed(timeline.items()):
        residual, later = residual + cell.residual, later + cell.variance
        if when in allowed:
            # A Poisson likelihood, since z alone favours a short burst at the very end when the feature is rare.
            fit = _deviance(residual, later) + _deviance(-residual, variance - later) if residual > 0 else 0
            splits.append((round(fit, 6), when, _z(residual, later, later, variance)))
    _, when, z = max(splits)
    return z, when


def _deviance(residual: float, expected: float) -> float:
    seen = expected + residual
    if expected <= 1e-9:
        return 0.0
    return (seen * log(seen / expected) if seen > 1e-9 else 0.0) - residual


class _Condition:
    """One condition, such as the model, slot by slot. The value None stands for all the rare ones."""

    def __init__(self, values: dict[str | None, dict[Slot, _Cell]], timeline: dict[Slot, _Cell]) -> None:
        self.timeline = timeline
        self.values = {value: cells for value, cells in values.items() if value is not None}
        self.known = {when: _total([cells[when] for cells in values.values() if when in cells]) for when in timeline}

    def share(self, value: str, slots: Sequence[Slot]) -> float:
        runs, cells = sum(self.known[when].runs for when in slots), self.values[value]
        return sum(cells[when].runs for when in slots if when in cells) / runs if runs else 0.0

    def z(self, value: str) -> float:
        """How well having the value predicts being affected."""
        residual = exposed = squared = part = 0.0
        for when, cell in self.timeline.items():
            own, known = self.values[value].get(when, _Cell(0, 0, 0, None)), self.known[when]
            # A run that does not show the condition (it skipped the tool, say) takes the share of its slot.
            part = own.runs / known.runs if known.runs else part
            residual += own.residual + part * (cell.residual - known.residual)
            exposed += own.variance + part * (cell.variance - known.variance)
            squared += own.variance + part * part * (cell.variance - known.variance)
        return _z(residual, exposed, squared, sum(cell.variance for cell in self.timeline.values()))

    def came_late(self, value: str, onset: Slot) -> bool:
        """Whether runs were clearly affected, and about as often, before any run had the value."""
        first = next(iter(self.values[value]))
        before = _total([cell for when, cell in self.known.items() if when < onset])
        between = _total([cell for when, cell in self.known.items() if onset <= when < first])
        after = _total([cell for when, cell in self.known.items() if when >= first])
        if min(before.variance, between.variance, after.variance) <= 1e-9:
            return False
        early, late = (cell.residual / cell.variance - before.residual / before.variance for cell in (between, after))
        return early > max(0, late / 2) and 2 * _deviance(early * between.variance, between.variance) >= _LEAST_Z**2

    def displaced(self, value: str, earlier: list[Slot], later: list[Slot]) -> str | None:
        """The value that lost most to this one, judged from as near the onset as shows any."""
        others = [other for other in self.values if other != value]
        for slots in [earlier[-length:] for length in (1, 2, 4, 8)] + [earlier]:
            losses = [(self.share(other, slots) - self.share(other, later), other) for other in others]
            if losses and max(losses)[0] >= (self.share(value, later) - self.share(value, earlier)) / 4:
                return max(losses)[1]
        return None

    def arrival(self, value: str, onset: Slot, share: float) -> datetime | None:
        """Slot the value was first seen, if it has been about as common as `share` from then on."""
        first, cell = next(iter(self.values[value].items()))
        between = [when for when in self.timeline if first < when < onset]
        is_new = first != next(iter(self.timeline))
        return cell.first_seen if is_new and (not between or self.share(value, between) >= share / 2) else None


def _likeliest(attribute: str, tool: str, condition: _Condition, onset: Slot) -> _Candidate | None:
    """Of one condition's values that became commoner, the one that best predicts which runs are affected."""
    slots = list(condition.timeline)
    earlier, later = slots[: slots.index(onset)], slots[slots.index(onset) :]
    candidates = []
    for value in condition.values:
        was, now = condition.share(value, earlier), condition.share(value, later)
        if now - was < 0.01 or (now < 1.25 * was and now - was < 0.1) or condition.came_late(value, onset):
            continue
        if (before := condition.displaced(value, earlier, later)) is not None:
            message = cause_sentence(attribute, tool, before, value, condition.share(value, [s for s in slots if s[0]]))
            cause = Cause(attribute, tool or None, before, value, message)
            candidates.append(_Candidate(condition.z(value), cause, condition.arrival(value, onset, now)))
    return max(candidates, key=lambda candidate: candidate.z, default=None)


def _total(cells: list[_Cell]) -> _Cell:
    residual, variance = sum(cell.residual for cell in cells), sum(cell.variance for cell in cells)
    return _Cell(sum(cell.runs for cell in cells), residual, variance, None)
