"""Significance tests: which features shifted between baseline and window by more than chance explains."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import groupby
from math import sqrt
from operator import itemgetter
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift import statistics
from otel_toolcheck.drift.results import ANY_INTENT, INCOMPLETE, NOVEL, Feature, Look, Shift
from otel_toolcheck.drift.statistics import Table
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts, load_rows

# With enough runs any difference is significant; these keep the ones too small to act on from alarming.
SMALLEST_SHARE = 0.005
_SMALLEST_ODDS_RATIO = 1.25
# Runs still going at the window's end are incomplete too, so a small rise is normal.
_SMALLEST_INCOMPLETE_SHARE = 0.02
# How a look's alpha is shared out.
_FOR_RATES, _FOR_NOVELTY, _FOR_INCOMPLETE = 0.5, 0.45, 0.05
# Leaving one out makes the baseline's novel share vary by about this much more than a binomial share would.
_LEAVE_ONE_OUT_VARIANCE = 3
# From this z on, the two sides are taken to have lost different shares of their runs.
_UNEVEN_LOSS = 2.5
_TYPICAL_TESTS = 200

_COMPARISON = (
    {"look": "INTEGER", "service": "VARCHAR", "agent": "VARCHAR", "pinned": "BOOLEAN", "adopts": "BOOLEAN"}
    | dict.fromkeys(("baseline_start", "window_start", "window_end", "origin"), "TIMESTAMP")
    | dict.fromkeys(("alpha", "season", "step"), "DOUBLE")
)


def find_shifts(connection: Connection, looks: Sequence[Look]) -> dict[int, list[Shift]]:
    """Fill in each look's numbers of runs, and give its significant shifts by its number."""
    by_number = {look.comparison.look: look for look in looks}
    load_rows(connection, "drift_comparisons", _COMPARISON, [asdict(look.comparison) for look in looks])
    connection.execute(query("drift/counts"))

    for number, side, runs in connection.execute(query("drift/folded")).fetchall():
        by_number[number].same_conversation[side] = runs

    found: dict[int, list[Shift]] = defaultdict(list)
    for number, intents in groupby(dicts(connection, query("drift/coverage")), itemgetter("look")):
        look = by_number[number]
        _count_runs(look, list(intents))
        lost, needed = look.incomplete, statistics.critical(look.comparison.alpha * _FOR_INCOMPLETE)
        if lost and lost.z > needed and lost.after - lost.before >= _SMALLEST_INCOMPLETE_SHARE:
            found[number].append(lost)

    candidates = connection.execute(query("drift/shifts"), {"smallest": SMALLEST_SHARE}).fetchall()
    for number, kind, tool, detail, basis, runs, tests, rows in candidates:
        tables = sorted(Table(*row) for row in rows)
        if shift := _significant(by_number[number], Feature(kind, tool, detail, basis), tables, runs, tests):
            found[number].append(shift)

    for look in (look for look in looks if look.window_unmatched):
        found[look.comparison.look] += _in_new_intents(connection, look, found[look.comparison.look])
    return found


def _in_new_intents(connection: Connection, look: Look, found: list[Shift]) -> list[Shift]:
    """Note the unmatched runs' tools that the whole baseline never uses, and give those that chance does not explain.

    Only runs of an intent that the baseline lacks are evidence, so another mix of known intents cannot alarm.
    """
    n0, n1, tools = _across_intents(connection, look)
    unseen = [row for row in tools if n0 and not row["x0"] and row["unmatched"]]
    look.unseen_tools = {row["tool"]: row["unmatched"] for row in unseen}
    reported = {shift.feature.tool for shift in found if shift.feature.kind == "uses"}
    needed = statistics.critical(look.comparison.alpha * _FOR_RATES / 2 / max(_TYPICAL_TESTS, len(unseen)))
    return [
        Shift(Feature("uses", row["tool"], basis=ANY_INTENT), n1, row["x1"], 0, z)
        for row in unseen
        if row["tool"] not in reported and (z := statistics.score([Table(n0, n1, 0, row["of_new_intents"])])) > needed
    ]


def _across_intents(connection: Connection, look: Look) -> tuple[int, int, list[dict[str, Any]]]:
    """The whole runs of each side, and the rows of unmatched.sql."""
    number = {"look": look.comparison.look}
    totals = "SELECT coalesce(sum(whole0), 0), coalesce(sum(whole1), 0) FROM drift_strata WHERE look = $look"
    n0, n1 = connection.execute(totals, number).fetchall()[0]
    return n0, n1, list(dicts(connection, query("drift/unmatched"), number))


def measure(connection: Connection, look: Look, feature: Feature) -> Shift | None:
    """A feature's shift in a look just taken, however small. None if the feature could not have been seen."""
    if feature == INCOMPLETE:
        return look.incomplete
    if feature.basis == ANY_INTENT:
        n0, n1, tools = _across_intents(connection, look)
        x0, x1 = next(((row["x0"], row["x1"]) for row in tools if row["tool"] == feature.tool), (0, 0))
        return _shift(feature, [Table(n0, n1, x0, x1)], n1) if n0 and n1 else None
    rows = connection.execute(query("drift/one_feature"), feature._asdict() | {"look": look.comparison.look})
    tables = [Table(*row) for row in rows.fetchall()]
    return _shift(feature, tables, sum(table.n1 for table in tables)) if tables else None


def detectable(look: Look) -> tuple[float, float]:
    """The least shares of runs that the look could detect: for a new behaviour, and for a shift in a common one."""
    level = look.comparison.alpha * _FOR_RATES / 2 / _TYPICAL_TESTS
    return statistics.detectable(look.baseline_runs, look.window_runs, level)


def _shift(feature: Feature, tables: Sequence[Table], runs: int) -> Shift:
    expected = sum(table.n1 * table.x0 / table.n0 for table in tables)
    return Shift(feature, runs, sum(table.x1 for table in tables), expected, statistics.score(tables))


def _count_runs(look: Look, intents: list[dict[str, Any]]) -> None:
    """Fill in the look's numbers of runs from its rows of coverage.sql."""

    def total(column: str) -> int:
        return sum(row[column] for row in intents)

    look.source = intents[0]["source"]
    look.baseline_runs, look.window_runs = total("compared0"), total("compared1")
    look.baseline_incomplete, look.window_incomplete = total("all0") - total("whole0"), total("all1") - total("whole1")
    look.window_unmatched = total("whole1") - look.window_runs
    look.only_in_baseline = [row["intent"] for row in intents if row["intent"] and row["whole0"] and not row["all1"]]
    look.only_in_window = [row["intent"] for row in intents if row["intent"] and row["whole1"] and not row["all0"]]
    look.labelled = 2 * sum(row["compared1"] for row in intents if row["intent"]) > look.window_runs
    if not total("all0") or not total("all1"):
        return
    tables = []
    for row in intents:
        # An incomplete run has often lost its intent, so those without one are set against all runs.
        n0, n1 = (row["all0"], row["all1"]) if row["intent"] else (total("all0"), total("all1"))
        if n0 and n1:
            tables.append(Table(n0, n1, row["all0"] - row["whole0"], row["all1"] - row["whole1"]))
    look.incomplete = _shift(INCOMPLETE, tables, total("all1"))


def _significant(look: Look, feature: Feature, tables: list[Table], runs: int, tests: int) -> Shift | None:
    if 1 / _SMALLEST_ODDS_RATIO < statistics.odds_ratio(tables) < _SMALLEST_ODDS_RATIO:
        return None
    shift = _shift(feature, tables, runs)
    comes_or_goes = feature.kind == "uses" and 0 in (shift.seen, shift.expected)
    if not shift.size or (shift.size < SMALLEST_SHARE * look.window_runs and not comes_or_goes):
        return None
    z = shift.z * _part_not_due_to_loss(look, shift, tables)
    if feature == NOVEL:
        z /= sqrt(1 + _LEAVE_ONE_OUT_VARIANCE * look.window_runs / (look.window_runs + look.baseline_runs))
        significant = z > statistics.critical(look.comparison.alpha * _FOR_NOVELTY)
    else:
        significant = abs(z) > statistics.critical(look.comparison.alpha * _FOR_RATES / 2 / tests)
    return replace(shift, z=z) if significant else None


def _part_not_due_to_loss(look: Look, shift: Shift, tables: list[Table]) -> float:
    """Long runs lose a span more often than short ones, so the runs that remain are no fair sample.

    If one side lost more, suppose the worst: that each of its extra lost runs would have spoken against the shift.
    """
    lost = look.incomplete
    if lost is None or abs(lost.z) < _UNEVEN_LOSS:
        return 1.0
    # The feature's share on the side that lost less, in the strata where it occurs.
    fuller = [(table.x0, table.n0) if lost.rose else (table.x1, table.n1) for table in tables]
    share = sum(x * x / n for x, n in fuller) / max(1, sum(x for x, _ in fuller))
    explained = lost.size * (share if shift.rose == lost.rose else 1 - share)
    return max(0.0, 1 - explained / shift.size)
