"""Tests on stratified two-by-two tables."""

from collections.abc import Sequence
from math import ceil, erfc, exp, inf, lgamma, log, sqrt
from statistics import NormalDist
from typing import NamedTuple

# Above this variance the convolution is slow, and a normal curve corrected for skew is as good.
_EXACT_UP_TO = 100
_NEGLIGIBLE = 1e-20
_NORMAL = NormalDist()
_POWER_Z = _NORMAL.inv_cdf(0.8)


class Table(NamedTuple):
    """In one stratum, x of n runs have a feature: 0 is the baseline and 1 the window."""

    n0: int
    n1: int
    x0: int
    x1: int


def moments(tables: Sequence[Table]) -> tuple[float, float, float]:
    """The window's count less its mean, its variance and its third cumulant, if nothing changed."""
    excess = variance = third = 0.0
    for n0, n1, x0, x1 in tables:
        total, found = n0 + n1, x0 + x1
        if n0 and n1:
            spread = n0 * n1 * found * (total - found) / (total * total * (total - 1))
            excess += x1 - n1 * found / total
            variance += spread
            if total > 2:
                third += spread * (total - 2 * found) * (n0 - n1) / (total * (total - 2))
    return excess, variance, third


def score(tables: Sequence[Table]) -> float:
    """How surprising the window's count is, as the z of a normal curve with the same tail; below 0 for a fall."""
    excess, variance, third = moments(tables)
    if variance <= 0 or abs(excess) <= 0.5:
        return 0.0
    sign = 1 if excess > 0 else -1
    if variance <= _EXACT_UP_TO:
        tail = _exact_tail(tables, sign)
        if tail > 1e4 * _NEGLIGIBLE:
            return sign * max(0.0, -_NORMAL.inv_cdf(min(tail, 0.5)))
    z, skew = (abs(excess) - 0.5) / sqrt(variance), sign * third / variance**1.5
    if skew > 1e-6:  # Wilson and Hilferty's cube root; for a short tail, the plain z errs on the safe side
        z = 6 / skew * ((1 + skew * z / 2) ** (1 / 3) - 1) + skew / 6
    return sign * (max(z, critical(1e4 * _NEGLIGIBLE)) if variance <= _EXACT_UP_TO else z)


def _exact_tail(tables: Sequence[Table], sign: int) -> float:
    """The chance of the observed sum, or one beyond it, under the convolution of hypergeometric distributions."""
    lowest, chances, observed = 0, [1.0], 0
    for table in tables:
        first, own = _hypergeometric(table)
        summed = [0.0] * (len(chances) + len(own) - 1)
        for shift, weight in enumerate(own):
            for place, chance in enumerate(chances, shift):
                summed[place] += weight * chance
        kept = [place for place, chance in enumerate(summed) if chance > _NEGLIGIBLE]
        lowest, chances, observed = lowest + first + kept[0], summed[kept[0] : kept[-1] + 1], observed + table.x1
    return sum(chance for value, chance in enumerate(chances, lowest) if sign * (value - observed) >= 0)


def _hypergeometric(table: Table) -> tuple[int, list[float]]:
    """The first value that is not negligible, and the chances from it on."""
    n0, n1, x0, x1 = table
    found = x0 + x1
    excess, variance, _ = moments([table])
    mean, reach = round(x1 - excess), ceil(12 * sqrt(variance)) + 20
    first, last = max(0, found - n0, mean - reach), min(found, n1, mean + reach)
    ways = _log_choose(n0 + n1, found)
    return first, [exp(_log_choose(n1, x) + _log_choose(n0, found - x) - ways) for x in range(first, last + 1)]


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def odds_ratio(tables: Sequence[Table]) -> float:
    """The Mantel-Haenszel odds ratio of the window to the baseline."""
    above = sum(x1 * (n0 - x0) / (n0 + n1) for n0, n1, x0, x1 in tables)
    below = sum(x0 * (n1 - x1) / (n0 + n1) for n0, n1, x0, x1 in tables)
    return above / below if below else inf


def critical(tail: float) -> float:
    """The z beyond which this much of a normal curve lies."""
    return -_NORMAL.inv_cdf(tail)


def p_value(z: float) -> float:
    """The two-sided p-value of a z score."""
    return erfc(abs(z) / sqrt(2))


def detectable(n0: int, n1: int, level: float) -> tuple[float, float]:
    """Roughly the least share of runs that a one-sided test at `level` finds four times in five.

    First for a behaviour that the baseline never shows, then for a shift in one that half of its runs show.
    """
    if not n0 or not n1:
        return 1.0, 1.0
    needed = log(level) / log(n1 / (n0 + n1))
    shift = (critical(level) + _POWER_Z) * sqrt((1 / n0 + 1 / n1) / 4)
    return min(1.0, (needed + _POWER_Z * sqrt(needed)) / n1), min(1.0, shift)
