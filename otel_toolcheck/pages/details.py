"""One run, and two side by side."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.checking.alignment import Alignment, align, align_details
from otel_toolcheck.checking.prices import Pricer
from otel_toolcheck.dialects.remedies import LANGUAGE, remedy
from otel_toolcheck.diffs import comparison
from otel_toolcheck.diffs.steps import Step
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.pages import missing, timeline, verdicts, waiving
from otel_toolcheck.pages.scope import NO_NAME, NotFoundError, Row, Scope
from otel_toolcheck.pages.timeline import Mark, Timeline
from otel_toolcheck.pages.visit import Page, Visit
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.store.run_ids import NoSuchRunError, find_run
from otel_toolcheck.store.runs import RunDetails, details_of, run_details, runs_of_conversation, runs_of_trace
from otel_toolcheck.store.selection import ENVIRONMENT

MOST_STEPS = 300
WHY_NOT_FOUND = "It may have been pruned or erased, or its spans may not have landed yet"
_MOST_OF_TRACE = 20
_SHOWN_AS_FACTS = {"service.name", "service.version", ENVIRONMENT}


class ConversationVerdicts(NamedTuple):
    """The verdicts of the contracts whose scope is a conversation, and their marks by run id."""

    verdicts: list[Row]
    alignments: dict[str, list[Alignment]]
    marks: dict[str, list[Mark]]

    def first_marked(self, contract: str) -> list[str]:
        """The id of a run that lacks one of this contract's steps, if there is one."""
        return [run_id for run_id, marks in self.marks.items() if any(mark.contract == contract for mark in marks)][:1]


@dataclass(frozen=True)
class RunView:
    details: RunDetails
    verdicts: list[Row]
    alignments: dict[str, list[Alignment]]
    contracts: ContractSet
    timeline: Timeline
    pulled_from: str | None = None  # the address of its trace in the backend

    @property
    def row(self) -> Row:
        return self.details.run

    @property
    def rank(self) -> int:
        return int(self.verdicts[0]["rank"]) if self.verdicts else 0

    @property
    def is_stored(self) -> bool:
        return bool(self.verdicts) and all(verdict["stored"] for verdict in self.verdicts)

    @property
    def lacks_question(self) -> bool:
        """Whether the user said something to begin it, and that was not recorded."""
        opening = (message for message in self.details.user_messages if not (message["turn"] or message["replayed"]))
        return not self.timeline.said and any(opening)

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


def read(
    connection: Connection,
    contracts: ContractSet,
    details: RunDetails,
    judged: list[Row],
    *,
    marks: Sequence[Mark] = (),
    follows_pause: bool = False,
    most_steps: int = MOST_STEPS,
) -> RunView:
    """A run with its verdicts. `marks` are those that its conversation adds to its own."""
    run, by_name = details.run, {own.name: own for own in contracts.contracts}
    alignments, expected = {}, list(marks)
    for verdict in judged:
        if contract := by_name.get(verdict["contract"]):
            alone = contract.scope != "conversation"
            sides = align_details(contract, details) if alone else align(connection, contract, run["run_id"])
            alignments[contract.name] = _distinct(sides)
            expected += missing.expected_steps(connection, contract, verdict, run, sides).get(run["run_id"], [])
    shown = [*missing.lost_spans(details, follows_pause=follows_pause), *missing.placed(details, expected)]
    return RunView(details, judged, alignments, contracts, timeline.build(details, shown, most_steps))


def view(
    connection: Connection, contracts: ContractSet, details: RunDetails, judged: list[Row], **options: Any
) -> RunView:
    """As read(), with the address that the run was pulled from."""
    pulled_from = scalar(connection, query("pages/pulled_from"), {"trace_id": details.run["trace_id"]})
    return replace(read(connection, contracts, details, judged, **options), pulled_from=pulled_from)


def of_conversation(
    connection: Connection, contracts: ContractSet, last: Row, judged: list[Row]
) -> ConversationVerdicts:
    """From a conversation's last run and that run's verdicts, among which a check reports them."""
    names, loaded = verdicts.of_conversations(connection, contracts), {own.name: own for own in contracts.contracts}
    whole = ConversationVerdicts([verdict for verdict in judged if verdict["contract"] in names], {}, {})
    waiving.add_lines(connection, contracts, last, whole.verdicts)
    for verdict in whole.verdicts:
        if not (contract := loaded.get(verdict["contract"])):
            continue
        sides = align(connection, contract, last["run_id"])
        whole.alignments[contract.name] = _distinct(sides)
        for run_id, marks in missing.expected_steps(connection, contract, verdict, last, sides).items():
            whole.marks.setdefault(run_id, []).extend(marks)
    return whole


def _distinct(sides: list[Alignment]) -> list[Alignment]:
    return sides[-1:] if sides and sides[0].rows == sides[-1].rows else sides


def find(visit: Visit, given: str) -> str:
    """The id of the run that an address names."""
    try:
        return find_run(visit.connection, given)
    except NoSuchRunError:
        raise NotFoundError(f"no run has an id that starts with {given!r}. {WHY_NOT_FOUND}") from None


def _look_up(visit: Visit, given: str) -> RunView:
    details = run_details(visit.connection, find(visit, given))
    judged = verdicts.of_runs(visit.connection, visit.contracts, [details.run])
    return view(visit.connection, visit.contracts, details, judged[details.run["run_id"]])


def run(visit: Visit) -> Page:
    connection, contracts, run_id = visit.connection, visit.contracts, find(visit, visit.asked["id"])
    in_trace = runs_of_trace(connection, run_id.partition("-")[0])
    place = [each["run_id"] for each in in_trace].index(run_id)
    row, first = in_trace[place], max(min(place - _MOST_OF_TRACE // 2, len(in_trace) - _MOST_OF_TRACE), 0)
    near = in_trace[first : first + _MOST_OF_TRACE]
    talk = runs_of_conversation(connection, row["service"], row["conversation_id"]) if row["conversation_id"] else []
    turn = next((turn for turn, each in enumerate(talk) if each["run_id"] == run_id), 0)
    goes_on = turn < len(talk) - 1 and bool(verdicts.of_conversations(connection, contracts))
    judged = verdicts.of_runs(connection, contracts, [*near, *talk[-1:] * goes_on])
    whole = of_conversation(connection, contracts, talk[-1], judged[talk[-1]["run_id"]]) if goes_on else None
    waiving.add_lines(connection, contracts, row, judged[run_id])
    shown = view(
        connection,
        contracts,
        details_of(connection, [row])[0],
        judged[run_id],
        marks=whole.marks.get(run_id, ()) if whole else (),
        follows_pause=turn > 0 and talk[turn - 1]["paused"],
    )
    visit.enter(Scope(row["service"] or NO_NAME, row["agent"] or NO_NAME, row["intent"] or NO_NAME))
    own = {"run_id": run_id, "time": row["start_time"], "environment": row["environment"]}
    peer = scalar(connection, query("pages/likely_peer"), own)
    context = {"run": shown, "peer": peer, "whole": whole}
    return Page("run", context | {"in_trace": len(in_trace), "near": near, "verdicts": judged})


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
