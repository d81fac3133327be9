"""Significance tests: which features shifted between baseline and window by more than chance explains."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from math import sqrt
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift import calibration, statistics
from otel_toolcheck.drift.calibration import Swing, Swings
from otel_toolcheck.drift.coverage import count_runs
from otel_toolcheck.drift.groups import group_by_question
from otel_toolcheck.drift.news import News
from otel_toolcheck.drift.results import ANY_INTENT, INCOMPLETE, NOVEL, Feature, Look, Shift
from otel_toolcheck.drift.statistics import Table
from otel_toolcheck.drift.values import one_for_each_number
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts, load_rows

# With enough runs any difference is significant; these keep the ones too small to act on from alarming.
SMALLEST_SHARE = 0.005
_SMALLEST_ODDS_RATIO = 1.25
_SMALLEST_ODDS_RATIO_OF_VALUES = 2
# Runs still going at the window's end are incomplete too, so a small rise is normal.
_SMALLEST_INCOMPLETE_SHARE = 0.02
# How a look's alpha is shared out. Where runs are grouped by question, skips take their share from that of rates.
_FOR_RATES, _FOR_NOVELTY, _FOR_VALUES, _FOR_INCOMPLETE = 0.5, 0.42, 0.05, 0.03
_FOR_SKIPS = 0.25
# Leaving one out makes the baseline's novel share vary by about this much more than a binomial share would.
_LEAVE_ONE_OUT_VARIANCE = 3
# From this z on, the two sides are taken to have lost different shares of their runs.
_UNEVEN_LOSS = 2.5
_TYPICAL_TESTS = 200

_COMPARISON = (
    {"look": "INTEGER", "pinned": "BOOLEAN", "adopts": "BOOLEAN"}
    | dict.fromkeys(("service", "agent", "environment"), "VARCHAR")
    | dict.fromkeys(("baseline_start", "window_start", "window_end", "origin"), "TIMESTAMP")
    | dict.fromkeys(("alpha", "season", "step", "day"), "DOUBLE")
)


_Tools = dict[str, dict[str, Any]]  # one look's rows of unmatched.sql, by tool


class _Candidate(NamedTuple):
    """A shift that chance alone does not explain."""

    shift: Shift
    tables: list[Table]
    needed: float  # the z that it must still have after every discount
    skip: Swing | None = None  # for a row of skips.sql


def find_shifts(connection: Connection, looks: Sequence[Look], embeddings: str | None) -> dict[int, list[Shift]]:
    """Fill in each look's numbers of runs and new questions, and give its significant shifts by its number."""
    by_number = {look.comparison.look: look for look in looks}
    load_rows(connection, "drift_comparisons", _COMPARISON, [asdict(look.comparison) for look in looks])
    connection.execute(query("drift/cells"))
    grouped = group_by_question(connection, looks, embeddings)
    connection.execute(query("drift/counts"))
    count_runs(connection, by_number)

    candidates: dict[int, list[_Candidate]] = defaultdict(list)
    for number, candidate in (*_rates(connection, by_number), *_skips(connection, by_number, list(grouped))):
        candidates[number].append(candidate)
    swings = calibration.measure_swings(connection, {number: by_number[number] for number in candidates})
    tools = _across_strata(connection, [look for look in looks if look.window_unmatched or look.grouping])

    found = {}
    for number, look in by_number.items():
        news = News(connection, look, grouped.pop(number)) if number in grouped else None
        kept: dict[Feature, Shift] = {}
        for candidate in candidates[number]:
            shift = candidate.shift
            z = shift.z * _part_left(look, candidate, swings[number])
            stands = abs(z) > candidate.needed
            # A rise in paths is worth telling as news even if it would raise no alarm.
            worth_asking = stands or (shift.rose and shift.feature.kind in ("uses", "novel"))
            # Such a rise needs clearer signs, and so does a skip, which new tasks seldom look like.
            strict = shift.is_skip or not stands
            is_news = news and worth_asking and news.explains(shift, candidate.needed, strict=strict)
            if stands and not is_news:
                kept.setdefault(shift.feature, replace(shift, z=z))
        shifts = one_for_each_number(list(kept.values()))
        if number in tools:
            shifts = _with_new_tools(look, shifts, tools[number])
        lost, needed = look.incomplete, statistics.critical(look.comparison.alpha * _FOR_INCOMPLETE)
        if lost and lost.z > needed and lost.after - lost.before >= _SMALLEST_INCOMPLETE_SHARE:
            shifts.append(lost)
        look.new_questions = news.summary() if news else None
        found[number] = shifts
    return found


def _rates(connection: Connection, looks: Mapping[int, Look]) -> Iterator[tuple[int, _Candidate]]:
    for number, *named, runs, tests, rows in connection.execute(
        query("drift/shifts"), {"smallest": SMALLEST_SHARE}
    ).fetchall():
        look, feature, tables = looks[number], Feature(*named), sorted(Table(*row) for row in rows)
        smallest = _SMALLEST_ODDS_RATIO_OF_VALUES if feature.is_value else _SMALLEST_ODDS_RATIO
        if 1 / smallest < statistics.odds_ratio(tables) < smallest:
            continue
        shift = Shift.of(feature, tables, runs)
        if feature == NOVEL:
            spread = 1 + _LEAVE_ONE_OUT_VARIANCE * look.window_runs / (look.window_runs + look.baseline_runs)
            shift, level = replace(shift, z=max(0, shift.z) / sqrt(spread)), _FOR_NOVELTY
        else:
            level = (_FOR_VALUES if feature.is_value else _FOR_RATES - _FOR_SKIPS * bool(look.grouping)) / 2 / tests
        needed = statistics.critical(look.comparison.alpha * level)
        if abs(shift.z) > needed and (shift.size >= SMALLEST_SHARE * look.window_runs or shift.comes_or_goes):
            yield number, _Candidate(shift, tables, needed)


def _skips(connection: Connection, looks: Mapping[int, Look], numbers: list[int]) -> Iterator[tuple[int, _Candidate]]:
    found = connection.execute(query("drift/skips"), {"looks": numbers}).fetchall() if numbers else []
    for number, tool, tests, rows, swing in found:
        look, tables = looks[number], sorted(Table(*row) for row in rows)
        needed = statistics.critical(look.comparison.alpha * _FOR_SKIPS / tests)
        excess, variance, _ = statistics.moments(tables)
        if excess**2 < needed**2 * variance / 2 or statistics.odds_ratio(tables) > 1 / _SMALLEST_ODDS_RATIO:
            continue
        own = Shift.of(Feature("uses", tool), tables, look.window_runs)
        large = -own.z > needed and own.size >= SMALLEST_SHARE * look.window_runs
        if large and (overall := measure(connection, look, own.feature)):
            shift = replace(own, seen=overall.seen, expected=overall.seen + own.size, is_skip=True)
            yield number, _Candidate(shift, tables, needed, Swing(*swing or ()))


def _part_left(look: Look, candidate: _Candidate, swings: Swings) -> float:
    """The part of the candidate's z that lost spans, the mix of questions and the baseline's swing do not explain."""
    shift, tables, _, skip = candidate
    swing = 0 if shift.feature == NOVEL else swings.of(shift.feature) if skip is None else swings.of_skip(skip)
    # Swings average out over a longer window, but more slowly than chance does, as one day is like the next.
    part = calibration.part_beyond_swing(shift.z, tables, swing / sqrt(look.window_days)) if swing else 1.0
    if look.grouping and skip is None and not shift.feature.is_of_arguments:
        baseline_runs = round(look.baseline_runs * shift.runs / look.window_runs)
        part = min(part, calibration.part_beyond_mix(tables, baseline_runs, shift.runs))
    return part * _part_not_due_to_loss(look, shift, tables)


def _with_new_tools(look: Look, shifts: list[Shift], tools: _Tools) -> list[Shift]:
    """The shifts, and those of tools that the whole baseline never uses, where strata would hide them.

    A run is evidence only if its intent is new or runs are grouped by question, so that another mix of known intents
    cannot alarm. The look notes the tools that are too rare to be a finding.
    """
    unseen = [row for row in tools.values() if row["n0"] and not row["x0"] and (row["unmatched"] or look.grouping)]
    look.unseen_tools = {row["tool"]: row["x1" if look.grouping else "unmatched"] for row in unseen}
    reported = {shift.feature.tool for shift in shifts if shift.feature.kind == "uses"}
    needed = statistics.critical(look.comparison.alpha * _FOR_RATES / 2 / max(_TYPICAL_TESTS, len(unseen)))
    new = []
    for row in unseen:
        z = statistics.score([Table(row["n0"], row["n1"], 0, row["x1" if look.grouping else "of_new_intents"])])
        if z > needed and row["tool"] not in reported:
            new.append(Shift(Feature("uses", row["tool"], basis=ANY_INTENT), row["n1"], row["x1"], 0, z))
    return new + [
        replace(shift, elsewhere=tools[shift.feature.tool]["x0" if shift.rose else "x1"] > 0)
        if shift.comes_or_goes and look.grouping
        else shift
        for shift in shifts
    ]


def _across_strata(connection: Connection, looks: Sequence[Look]) -> dict[int, _Tools]:
    by_look: dict[int, _Tools] = {look.comparison.look: {} for look in looks}
    for row in dicts(connection, query("drift/unmatched"), {"looks": list(by_look)}) if looks else ():
        by_look[row["look"]][row["tool"]] = row
    return by_look


def measure(connection: Connection, look: Look, feature: Feature) -> Shift | None:
    """A feature's shift in a look just taken, however small. None if the feature could not have been seen."""
    if feature == INCOMPLETE:
        return look.incomplete
    if feature.basis == ANY_INTENT:
        tools = _across_strata(connection, [look])[look.comparison.look]
        row = tools.get(feature.tool) or next(iter(tools.values()), {"n0": 0}) | {"x0": 0, "x1": 0}
        tables = [Table(row["n0"], row["n1"], row["x0"], row["x1"])] if row["n0"] and row["n1"] else []
    else:
        rows = connection.execute(query("drift/one_feature"), feature._asdict() | {"look": look.comparison.look})
        tables = [Table(*row) for row in rows.fetchall()]
    return Shift.of(feature, tables, sum(table.n1 for table in tables)) if tables else None


def detectable(look: Look) -> tuple[float, float]:
    """The least shares of runs that the look could detect: for a new behaviour, and for a shift in a common one."""
    level = look.comparison.alpha * _FOR_RATES / 2 / _TYPICAL_TESTS
    return statistics.detectable(look.baseline_runs, look.window_runs, level)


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
