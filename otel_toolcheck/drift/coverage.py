"""How many runs each look compared, and how many it left out."""

from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift.results import INCOMPLETE, Look, Shift
from otel_toolcheck.drift.statistics import Table
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts


def count_runs(connection: Connection, looks: Mapping[int, Look]) -> None:
    """Fill in the numbers of runs of the looks, given by their numbers, once counts.sql has run."""
    for number, side, runs in connection.execute(query("drift/folded")).fetchall():
        looks[number].same_conversation[side] = runs
    for number, days, repeats in connection.execute(query("drift/days")).fetchall():
        looks[number].window_days, looks[number].same_question = days, repeats
    for number, intents in groupby(dicts(connection, query("drift/coverage")), itemgetter("look")):
        _count(looks[number], list(intents))


def _count(look: Look, intents: list[dict[str, Any]]) -> None:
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
    look.incomplete = Shift.of(INCOMPLETE, tables, total("all1"))
