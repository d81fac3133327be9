"""Two discounts on a shift's z: for what the mix of questions explains, and for the baseline's own swing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import log, sqrt
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift.results import Feature, Look
from otel_toolcheck.drift.statistics import Table, moments
from otel_toolcheck.sql import query

_MOST_LEAK = 3
_LEAST_DAYS = 3
_LEAST_VARIANCE = 0.5  # of a day's count, for a feature to say anything about the others' swing
# Features that swing less than this, taken together, are calm: one of them is then believed to swing only by as much
# as it exceeds this many standard errors. Otherwise chance alone would cost steady traffic much of its power.
_CALM, _MARGIN = 0.03, 3
# By chance alone, a steady baseline's days vary by up to about this share more than expected.
_CHANCE_SURPLUS = 0.2


class Swing(NamedTuple):
    """One feature's days in the baseline, as queries/drift/swing.sql sums them."""

    surplus: float = 0
    squares: float = 0
    variance: float = 0
    days: float = 0

    @property
    def scale(self) -> float:
        return self.squares * self.days / (self.days - 1)


class Swings:
    """How much the log odds of one look's features vary from day to day, beyond chance."""

    def __init__(self, by_feature: dict[Feature, Swing], *, by_intent: bool) -> None:
        """An intent is meant to explain the mix, so `by_intent` asks for more than chance before a swing is pooled."""
        self._by_feature, least = by_feature, _CHANCE_SURPLUS if by_intent else 0
        self._of_paths = _pooled((swing for feature, swing in by_feature.items() if feature.basis == "paths"), least)
        self._of_arguments = _pooled((swing for feature, swing in by_feature.items() if feature.is_of_arguments), 0)

    def of(self, feature: Feature) -> float:
        """The feature's own variance, but no less than that of features like it, since a few days say little."""
        if feature.basis == "paths" or feature.is_of_arguments:
            floor = self._of_paths if feature.basis == "paths" else self._of_arguments
        else:
            floor = 0
        return max(floor, self._own(self._by_feature.get(feature, Swing())))

    def of_skip(self, swing: Swing) -> float:
        """The mix of tasks, which is most of what makes paths swing, moves a skip far less."""
        return max(self._of_paths / 4, self._own(swing))

    def _own(self, swing: Swing) -> float:
        if swing.days < _LEAST_DAYS:
            return 0
        margin = _MARGIN * sqrt(2 * swing.squares) if self._of_paths < _CALM else 0
        return max(0, swing.surplus - margin) / (swing.scale + 1)


def measure_swings(connection: Connection, looks: Mapping[int, Look]) -> dict[int, Swings]:
    by_look: dict[int, dict[Feature, Swing]] = defaultdict(dict)
    for number, *row in connection.execute(query("drift/swing"), {"looks": list(looks)}).fetchall() if looks else []:
        by_look[number][Feature(*row[:4])] = Swing(*row[4:])
    return {
        number: Swings(by_look[number], by_intent=look.labelled and not look.grouping) for number, look in looks.items()
    }


def _pooled(swings: Iterable[Swing], least: float) -> float:
    """Their common swing. It is 0 unless the days vary more than chance explains, by the share `least` of that."""
    telling = [swing for swing in swings if swing.variance >= _LEAST_VARIANCE and swing.days >= _LEAST_DAYS]
    surplus = sum(swing.surplus / (1 + swing.variance) for swing in telling)
    if surplus <= least * sum(swing.variance * swing.days / (1 + swing.variance) for swing in telling):
        return 0
    return surplus / (sum(swing.scale / (1 + swing.variance) for swing in telling) + 1)


def part_beyond_swing(z: float, tables: Sequence[Table], swing: float) -> float:
    """The part of z that is left once the log odds ratio is allowed a further variance of `swing`."""
    # A share of zero counts as half a run, so that the odds ratio is finite.
    share = sum(table.n1 for table in tables) / sum(table.n0 + table.n1 for table in tables)
    above = sum(x1 * (n0 - x0) / (n0 + n1) for n0, n1, x0, x1 in tables)
    below = sum(x0 * (n1 - x1) / (n0 + n1) for n0, n1, x0, x1 in tables)
    size = log((max(above, below) + 1e-9) / max(min(above, below), min(share, 1 - share) / 2))
    return size / sqrt(size * size + swing * z * z) if size > 0 else 0.0


def part_beyond_mix(tables: Sequence[Table], baseline_runs: int, window_runs: int) -> float:
    """The part of a shift that is left once the mix of questions has explained what it can.

    Groups of questions are impure. If the window leans towards the groups that have a feature, it probably leans
    towards the tasks that have it within each group too, and the more so the less the groups tell them apart.
    """
    excess, runs = moments(tables)[0], baseline_runs + window_runs
    found = sum(x0 + x1 for _, _, x0, x1 in tables)
    if not excess or found >= runs:
        return 1.0
    lean = sum(((x0 + x1) * n1 - x1) / (n0 + n1 - 1) for n0, n1, x0, x1 in tables) - found * window_runs / runs
    within = sum((x0 + x1) * (n0 + n1 - x0 - x1) / (n0 + n1 - 1) for n0, n1, x0, x1 in tables)
    impurity = min(within / (found * (1 - found / runs)), _MOST_LEAK / (1 + _MOST_LEAK))
    return max(0.0, 1 - impurity / (1 - impurity) * max(0.0, lean / excess))
