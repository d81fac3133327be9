"""When a finding began, what changed with it, and runs that show it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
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
_BESIDE_ONSET = 0.75
_BESIDE_BEST = 0.95
_LEAST_Z = 3.0
_MOST_CAUSES = 5

When = tuple[int, datetime]  # side and slot


class _Cell(NamedTuple):
    runs: int
    residual: float
    variance: float
    first_seen: datetime | None


class _Suspect(NamedTuple):
    z: float
    cause: Cause
    arrived: datetime | None  # when the value was first seen, if it is new


def explain(connection: Connection, findings: Sequence[Finding], *, over_time: bool) -> None:
    """Fill in examples, causes and, where the two sides follow each other in time, onsets."""
    if not findings:
        return
    marked = [
        found.marker.feature._asdict()
        | {"finding": number, "look": found.look.comparison.look, "direction": 1 if found.marker.rose else -1}
        for number, found in enumerate(findings)
    ]
    load_rows(connection, "drift_marked", _MARKED, marked)
    connection.execute(query("drift/explain"))
    for number, side, examples in connection.execute(query("drift/examples")).fetchall():
        (findings[number].examples if side else findings[number].baseline_examples).extend(examples)

    timelines: dict[int, dict[When, _Cell]] = defaultdict(dict)
    for number, side, slot, *cell in connection.execute(query("drift/timeline")).fetchall():
        timelines[number][side, slot] = _Cell(*cell)
    conditions: dict[int, dict[tuple[str, str], dict[str | None, dict[When, _Cell]]]] = defaultdict(dict)
    rows = connection.execute(query("drift/suspects")).fetchall()
    for (number, attribute, tool, value), own in groupby(rows, lambda row: row[:4]):
        conditions[number].setdefault((attribute, tool), {})[value] = {row[4:6]: _Cell(*row[6:]) for row in own}

    for number, timeline in timelines.items():
        finding = findings[number]
        starts = list(timeline) if over_time else [min(when for when in timeline if when[0])]
        onset_z, onset = _best_split(timeline, starts)
        suspects = [
            suspect
            for (attribute, tool), values in conditions[number].items()
            if (suspect := _likeliest(attribute, tool, values, timeline, onset))
        ]
        # Among equals, the definition or function of a tool that the finding names says most.
        suspects.sort(key=lambda one: (-round(one.z, 6), one.cause.tool not in finding.tools, bool(one.cause.tool)))
        needed = max(_LEAST_Z, _BESIDE_ONSET * onset_z, _BESIDE_BEST * suspects[0].z) if suspects else 0
        named = [suspect for suspect in suspects if suspect.z >= needed][:_MOST_CAUSES]
        finding.causes = [suspect.cause for suspect in named]
        if over_time:
            arrived = named[0].arrived if named else None
            affected = (cell.first_seen for when, cell in timeline.items() if when >= onset and cell.first_seen)
            finding.onset = arrived or next(affected, onset[1])


def _z(residual: float, exposed: float, exposed_squared: float, variance: float) -> float:
    """The score test of an exposure, from sums of residual * exposure and of variance * its powers."""
    spread = exposed_squared - exposed**2 / variance if variance else 0
    return residual / sqrt(spread) if spread > 1e-9 else 0.0


def _best_split(timeline: dict[When, _Cell], starts: Sequence[When]) -> tuple[float, When]:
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


def _likeliest(
    attribute: str, tool: str, values: dict[str | None, dict[When, _Cell]], timeline: dict[When, _Cell], onset: When
) -> _Suspect | None:
    """Of one condition's values that became commoner, the one that best predicts which runs are affected."""
    known = {when: _total([cells[when] for cells in values.values() if when in cells]) for when in timeline}
    variance = sum(cell.variance for cell in timeline.values())

    def share(value: str, chosen: Iterable[When]) -> float:
        slots = list(chosen)
        runs = sum(known[when].runs for when in slots)
        return sum(values[value][when].runs for when in slots if when in values[value]) / runs if runs else 0.0

    earlier, window = [when for when in timeline if when < onset], [when for when in timeline if when[0]]
    gains = {
        value: (share(value, earlier), share(value, (when for when in timeline if when >= onset)))
        for value in values
        if value is not None
    }
    if not gains:
        return None
    before = max(gains, key=lambda value: gains[value][0] - gains[value][1])
    best = None
    for value, (was, now) in gains.items():
        if value == before or not gains[before][0] or now - was < 0.01 or (now < 1.25 * was and now - was < 0.1):
            continue
        residual = exposed = squared = part = 0.0
        for when, cell in timeline.items():
            own = values[value].get(when, _Cell(0, 0, 0, None))
            # A run that does not show the condition (it skipped the tool, say) takes the share of its slot.
            part = own.runs / known[when].runs if known[when].runs else part
            unknown = cell.variance - known[when].variance
            residual += own.residual + part * (cell.residual - known[when].residual)
            exposed += own.variance + part * unknown
            squared += own.variance + part * part * unknown
        z = _z(residual, exposed, squared, variance)
        if best is None or z > best.z:
            message = cause_sentence(attribute, tool, before, value, share(value, window))
            arrived = next(iter(values[value].values())).first_seen if was < 0.1 * now else None
            best = _Suspect(z, Cause(attribute, tool or None, before, value, message), arrived)
    return best


def _total(cells: list[_Cell]) -> _Cell:
    residual, variance = sum(cell.residual for cell in cells), sum(cell.variance for cell in cells)
    return _Cell(sum(cell.runs for cell in cells), residual, variance, None)
