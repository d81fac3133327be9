"""95% intervals for a share or a mean on two sides, and for its change between like runs."""

from collections.abc import Sequence
from math import hypot, sqrt
from typing import NamedTuple

from otel_toolcheck.drift.statistics import critical

POWER = 0.8
_Z, _POWER_Z = critical(0.025), critical(1 - POWER)
_FEWEST_FOR_SPREAD = 4  # degrees of freedom
_MOST_LEAK = 3
_ROUNDING = 1e-9


class Sums(NamedTuple):
    """One side's runs in a stratum. For a share, each run's value is 0 or 1."""

    runs: float = 0
    total: float = 0
    squares: float = 0

    @property
    def mean(self) -> float:
        return self.total / self.runs


Stratum = tuple[Sums, Sums]  # the old side and the new


class Estimate(NamedTuple):
    value: float
    low: float | None = None  # None with too few runs
    high: float | None = None


class Change(NamedTuple):
    """New less old. `missable` is the size below which its interval includes zero more than one time in five."""

    estimate: Estimate
    missable: float | None = None


def summed(parts: Sequence[Sums]) -> Sums:
    return Sums(*map(sum, zip(*parts, strict=True)))


def share(side: Sums) -> Estimate:
    return Estimate(side.mean, *_wilson(side.mean, side.runs))


def mean(side: Sums) -> Estimate:
    if side.runs <= _FEWEST_FOR_SPREAD:
        return Estimate(side.mean)
    margin = _student(side.runs - 1) * sqrt(_variance([side]) / side.runs)
    return Estimate(side.mean, side.mean - margin, side.mean + margin)


def change(strata: Sequence[Stratum], *, of_share: bool, grouped: bool) -> Change | None:
    """The change with both sides at one mix of strata (Mantel-Haenszel weights). None if they have none in common.

    `grouped` says that the strata are groups of questions, which are impure.
    """
    both = [(old, new) for old, new in strata if old.runs and new.runs]
    if not both:
        return None
    weights = [old.runs * new.runs / (old.runs + new.runs) for old, new in both]
    sides, whole = list(zip(*both, strict=True)), sum(weights)
    before, after = (sum(w * own.mean for w, own in zip(weights, side, strict=True)) / whole for side in sides)
    # How many runs a plain average would need to be as precise as the weighted one.
    n0, n1 = (whole**2 / sum(w * w / own.runs for w, own in zip(weights, side, strict=True)) for side in sides)
    value = after - before if abs(after - before) > _ROUNDING * abs(before) else 0.0
    if of_share:  # Newcombe's interval, which holds at a share of zero too
        (low0, high0), (low1, high1) = _wilson(before, n0), _wilson(after, n1)
        below, above = hypot(after - low1, high0 - before), hypot(high1 - after, before - low0)
        missable = _missable_share(min(before, 1 - before), n0, n1)
    elif min(n0, n1) <= _FEWEST_FOR_SPREAD:
        return Change(Estimate(value))
    else:
        error = sqrt(_variance(sides[0]) / n0 + _variance(sides[1]) / n1)
        below = above = _student(min(n0, n1) - 1) * error
        missable = above + _POWER_Z * error
    leak = _leak(sides, value) if grouped else 0
    return Change(Estimate(value, value - below - max(0, leak), value + above - min(0, leak)), missable + abs(leak))


def _wilson(part: float, runs: float) -> tuple[float, float]:
    centre, margin = part + _Z**2 / (2 * runs), _Z * sqrt(max(0, part * (1 - part)) / runs + (_Z / (2 * runs)) ** 2)
    low, high = ((centre + sign * margin) / (1 + _Z**2 / runs) for sign in (-1, 1))
    return low if part > 0 else 0.0, high if part < 1 else 1.0


def _student(freedom: float) -> float:
    """The 97.5th percentile of Student's t, by the first terms of its expansion."""
    return _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)


def _variance(parts: Sequence[Sums]) -> float:
    """Of one run's value within a stratum, or over all strata where few of them have two runs."""
    if sum(part.runs - 1 for part in parts) < _FEWEST_FOR_SPREAD:
        parts = [summed(parts)]
    spread = sum(part.squares - part.total * part.mean for part in parts)
    if spread <= _ROUNDING * sum(part.squares for part in parts):
        return 0
    return spread / max(1, sum(part.runs - 1 for part in parts))


def _missable_share(before: float, n0: float, n1: float) -> float:
    size = 0.5
    for _ in range(30):
        after = min(1, before + size)
        pooled = (before * n0 + after * n1) / (n0 + n1)
        if_unchanged = sqrt(max(0, pooled * (1 - pooled)) * (1 / n0 + 1 / n1))
        size = _Z * if_unchanged + _POWER_Z * sqrt(max(0, before * (1 - before)) / n0 + after * (1 - after) / n1)
    return min(1, size)


def _leak(sides: Sequence[Sequence[Sums]], value: float) -> float:
    """How much of the change may still be the mix, by the reasoning of calibration.part_beyond_mix()."""
    old, new = map(summed, sides)
    overall = _variance([old]) + _variance([new])
    impurity = min(sum(map(_variance, sides)) / overall, _MOST_LEAK / (1 + _MOST_LEAK)) if overall else 0
    return impurity / (1 - impurity) * (new.mean - old.mean - value)
