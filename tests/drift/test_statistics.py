import itertools
import random
from fractions import Fraction
from math import comb, prod

import pytest

from otel_toolcheck.drift import statistics
from otel_toolcheck.drift.sentences import percent
from otel_toolcheck.drift.statistics import Table


def tail_by_counting(tables, sign):
    def chance(table, x):
        found = table.x0 + table.x1
        return Fraction(comb(table.n1, x) * comb(table.n0, found - x), comb(table.n0 + table.n1, found))

    observed = sum(table.x1 for table in tables)
    outcomes = itertools.product(*(range(table.x0 + table.x1 + 1) for table in tables))
    return sum(prod(map(chance, tables, xs)) for xs in outcomes if sign * (sum(xs) - observed) >= 0)


@pytest.mark.parametrize("seed", range(20))
def test_the_score_has_the_exact_tail(seed):
    rng = random.Random(seed)
    tables = [Table(rng.randint(8, 60), rng.randint(8, 20), rng.randint(0, 4), rng.randint(2, 8)) for _ in range(3)]
    z = statistics.score(tables)
    assert z > 0
    assert statistics.p_value(z) / 2 == pytest.approx(float(tail_by_counting(tables, 1)), rel=1e-6)


def test_a_fall_scores_below_zero():
    tables = [Table(50, 40, 20, 2)]
    z = statistics.score(tables)
    assert z < 0
    assert statistics.p_value(z) / 2 == pytest.approx(float(tail_by_counting(tables, -1)), rel=1e-6)


@pytest.mark.parametrize("seen", [150, 260])
def test_the_approximation_for_large_counts_is_close(seen):
    tables = [Table(5000, 1000, 1000, seen)]
    assert statistics.moments(tables)[1] > 100
    exact = float(tail_by_counting(tables, 1 if seen > 200 else -1))
    assert abs(statistics.score(tables)) == pytest.approx(statistics.critical(exact), rel=0.03)


def test_a_change_of_mix_alone_scores_nothing():
    """Simpson's paradox: pooled, these tables go from 18% to 82%."""
    tables = [Table(900, 100, 90, 10), Table(100, 900, 90, 810)]
    assert (statistics.score(tables), statistics.odds_ratio(tables)) == (0, pytest.approx(1))


def test_a_change_beyond_floating_point_still_scores():
    assert statistics.score([Table(10**6, 10**3, 0, 10**3)]) > 8


def test_more_runs_can_show_smaller_changes():
    assert statistics.detectable(0, 10, 1e-6) == (1, 1)
    few, many = statistics.detectable(500, 100, 1e-6), statistics.detectable(5000, 1000, 1e-6)
    assert few[0] == pytest.approx(10 * many[0])
    assert few[1] == pytest.approx(10**0.5 * many[1])


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (0.0002, "0.02%"), (0.002, "0.2%"), (0.08, "8%"), (0.114, "11%"), (0.998, "99.8%"), (1, "100%")],
)
def test_percent(share, text):
    assert percent(share) == text
