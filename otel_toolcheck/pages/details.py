"""One run, and two side by side."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.checking.alignment import Alignment, align
from otel_toolcheck.checking.prices import Pricer
from otel_toolcheck.dialects.remedies import LANGUAGE, remedy
from otel_toolcheck.diffs import comparison
from otel_toolcheck.diffs.steps import Step
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.pages import verdicts, waiving
from otel_toolcheck.pages.scope import NO_NAME, NotFoundError, Row, Scope
from otel_toolcheck.pages.visit import Page, Visit
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.rules.values import changed
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.store.run_ids import NoSuchRunError, find_run
from otel_toolcheck.store.runs import RunDetails, run_details

MOST_STEPS = 300
_SHOWN_AS_FACTS = {"service.name", "service.version"}


class Exchange(NamedTuple):
    """What the model asked for, and the call that answered it."""

    request: Row | None
    call: Row | None

    @property
    def difference(self) -> str | None:
        if not (self.request and self.call):
            return None
        if self.request["name"] != self.call["name"]:
            return "another tool ran"
        asked, ran = self.request["args"], self.call["args"]
        try:
            return "other arguments ran" if asked and ran and changed(json.loads(asked), json.loads(ran)) else None
        except (ValueError, RecursionError):
            return None


class TurnView(NamedTuple):
    number: int
    reply: Row | None  # None for calls that came before any model call
    exchanges: list[Exchange]


@dataclass(frozen=True)
class RunView:
    details: RunDetails
    verdicts: list[Row]
    is_stored: bool
    alignments: dict[str, list[Alignment]]
    contracts: ContractSet
    pulled_from: str | None = None  # the address of its trace in the backend

    @property
    def row(self) -> Row:
        return self.details.run

    @property
    def rank(self) -> int:
        return int(self.verdicts[0]["rank"]) if self.verdicts else 0

    @cached_property
    def turns(self) -> list[TurnView]:
        """Up to MOST_STEPS turns and steps."""
        turns, room = [], MOST_STEPS
        for number, reply in enumerate([None, *self.details.llm_calls[:MOST_STEPS]]):
            exchanges = [Exchange(*pair) for pair in self.details.steps(number)[:room]]
            if reply or exchanges:
                turns.append(TurnView(number, reply, exchanges))
            if not (room := room - len(exchanges)):
                break
        return turns

    @property
    def is_cut(self) -> bool:
        shown = sum(len(turn.exchanges) for turn in self.turns)
        return shown == MOST_STEPS or len(self.details.llm_calls) > MOST_STEPS

    @property
    def side(self) -> str:
        """The side to show, calls or requests: whichever is recorded more completely."""
        better = ("none", "partial", "whole").index
        return "calls" if better(self.row["calls_recorded"]) >= better(self.row["requests_recorded"]) else "requests"

    @property
    def steps(self) -> list[Row]:
        return self.details.calls if self.side == "calls" else self.details.requests

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return dict(json.loads(self.row["attributes"]))

    @property
    def gaps(self) -> list[tuple[str, str]]:
        """What was not recorded, and the setting that would record it."""
        said = {"partial": "recorded only in part", "none": "not recorded"}
        states = {side: said.get(self.row[f"{side}_recorded"]) for side in ("requests", "calls")}
        if any(step["args_state"] == "missing" for step in self.steps):
            states["arguments"] = said["none"]
        return [
            (f"Its {gap} were {state}", remedy(gap, self.row["emitters"], self.attributes.get(LANGUAGE)))
            for gap, state in states.items()
            if state
        ]

    @property
    def cost(self) -> float | None:
        """None unless every call can be priced: an unknown price is not a free call."""
        spent = [call for call in self.details.llm_calls if not (call["error"] and call["input_tokens"] is None)]
        costs = [cost for call in spent if (cost := self.cost_of(call)) is not None]
        return sum(costs) if spent and len(costs) == len(spent) else None

    def cost_of(self, call: Row) -> float | None:
        """In dollars, as queries/rules/max_cost_usd.sql reckons it."""
        dollars, doubt = self._pricer.cost(call)
        return None if doubt else dollars

    @cached_property
    def _pricer(self) -> Pricer:
        return Pricer(self.contracts.prices)

    def span(self, step: Row) -> tuple[float, float]:
        """Where a step starts and how long it is, in percent of the run."""
        start, length = self.row["start_time"], self.row["end_time"] - self.row["start_time"]
        if not length:
            return 0, 100
        left = min(max(100 * (step["start_time"] - start) / length, 0), 99.5)
        return round(left, 2), round(
            min(max(100 * (step["end_time"] - step["start_time"]) / length, 0.5), 100 - left), 2
        )


def view(
    connection: Connection, contracts: ContractSet, details: RunDetails, judged: list[Row], *, stored: bool
) -> RunView:
    applied = {verdict["contract"] for verdict in judged}
    sequences = [own for own in contracts.contracts if own.name in applied and own.sequence is not None]
    alignments = {own.name: _distinct(align(connection, own, details.run["run_id"])) for own in sequences}
    pulled_from = scalar(connection, query("pages/pulled_from"), {"trace_id": details.run["trace_id"]})
    return RunView(details, judged, stored, alignments, contracts, pulled_from)


def _distinct(sides: list[Alignment]) -> list[Alignment]:
    return sides[-1:] if sides and sides[0].rows == sides[-1].rows else sides


def _look_up(visit: Visit, given: str) -> RunView:
    connection = visit.connection
    try:
        details = run_details(connection, find_run(connection, given))
    except NoSuchRunError:
        reason = "It may have been pruned, or its spans may not have landed yet"
        raise NotFoundError(f"no run has an id that starts with {given!r}. {reason}") from None
    run = details.run
    judged = verdicts.of_runs(connection, visit.contracts, [run])[run["run_id"]]
    stored = bool(judged) and all(verdict["stored"] for verdict in judged)
    return view(connection, visit.contracts, details, judged, stored=stored)


def run(visit: Visit) -> Page:
    shown = _look_up(visit, visit.asked["id"])
    row = shown.row
    waiving.add_lines(visit.connection, visit.contracts, row, shown.verdicts)
    visit.enter(Scope(row["service"] or NO_NAME, row["agent"] or NO_NAME, row["intent"] or NO_NAME))
    peer = scalar(visit.connection, query("pages/likely_peer"), {"run_id": row["run_id"], "time": row["start_time"]})
    return Page("run", {"run": shown, "peer": peer})


class Pair(NamedTuple):
    kind: str  # same, arguments, function, error, replaced, only_a or only_b
    a: Row | None
    b: Row | None


def compare(visit: Visit) -> Page:
    if not {"a", "b"} <= visit.asked.keys():
        raise ToolcheckError("name two runs to compare, as in /compare?a=RUN&b=RUN")
    a, b = _look_up(visit, visit.asked["a"]), _look_up(visit, visit.asked["b"])
    keys = sorted(
        key
        for key in a.attributes | b.attributes
        if key not in _SHOWN_AS_FACTS and a.attributes.get(key) != b.attributes.get(key)
    )
    pairs = pair_up(a.steps[:MOST_STEPS], b.steps[:MOST_STEPS])
    is_cut = max(len(a.steps), len(b.steps)) > MOST_STEPS
    return Page("compare", {"a": a, "b": b, "pairs": pairs, "differing": keys, "is_cut": is_cut})


def pair_up(a: list[Row], b: list[Row]) -> list[Pair]:
    """Two runs' rows of tool_calls or tool_requests, aligned and compared as `toolcheck diff` does it."""
    left, right = iter(a), iter(b)
    return [
        Pair(_kind(row), next(left) if row.old else None, next(right) if row.new else None)
        for row in comparison.compare_steps(list(map(_step, a)), list(map(_step, b)))
    ]


def _step(row: Row) -> Step:
    return Step(row["name"], row["args"] and json.loads(row["args"]), row.get("function"), bool(row.get("error")))


def _kind(row: comparison.Row) -> str:
    if row.kind != "match":
        return {"missing": "only_a", "extra": "only_b", "replaced": "replaced"}[row.kind]
    return "function" if row.binding else "error" if row.error_changed else "arguments" if row.arguments else "same"
