"""A run in reading order: its turns, a sub-agent's under the call that started it, and what is missing."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_toolcheck.rules.values import changed
from otel_toolcheck.store.runs import Row, RunDetails

_DEEPEST = 6
_HAND_OFFS = ("transfer_to_", "handoff_to_", "transfer_back_to_")  # as hands_off in queries/model/macros.sql


class Mark(NamedTuple):
    """A step that a contract expected, or a span that was lost, and where it belongs."""

    what: str
    place: str  # calls or requests (before that `step`), start, after_calls or end
    step: int | None = None
    needs_own_turn: bool = False  # it belongs before the step's whole turn
    contract: str | None = None  # None for a lost span
    rule: str | None = None
    rank: int = 0


@dataclass(eq=False)
class Exchange:
    """What the model asked for, the call that answered it, and the turns inside that call."""

    request: Row | None
    call: Row | None
    marks: list[Mark] = field(default_factory=list)
    inner: list["Turn"] = field(default_factory=list)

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


@dataclass(eq=False)
class Turn:
    number: int
    reply: Row | None  # None for calls that no model call asked for
    exchanges: list[Exchange]
    said: list[str] = field(default_factory=list)  # by the user, since the turn before
    marks: list[Mark] = field(default_factory=list)

    @property
    def is_parallel(self) -> bool:
        """Whether its calls were asked for together. Those after a lost model call only seem so."""
        return bool(self.reply) and len(self.exchanges) > 1 and not any(each.marks for each in self.exchanges)


class Timeline(NamedTuple):
    first_marks: list[Mark]
    said: list[str]  # what the user began with
    turns: list[Turn]
    answer: str | None  # unless the last turn shows it
    late_marks: list[Mark]  # before the answer
    last_marks: list[Mark]
    is_cut: bool


def build(details: RunDetails, marks: Sequence[Mark], most: int) -> Timeline:
    """With up to `most` turns and as many steps."""
    turns, is_cut = _turns(details, most)
    by_number = {turn.number: turn for turn in turns}
    said: dict[int, list[str]] = defaultdict(list)
    for message in details.user_messages:
        if message["text"] and not message["replayed"]:
            said[message["turn"]].append(message["text"])
    opening, question = said.pop(0, []), details.run["input"]
    if question and not any(text in question or question in text for text in opening):
        opening.insert(0, question)
    for number in said.keys() & by_number.keys():
        by_number[number].said = said[number]

    late = [mark for mark in marks if mark.place == "after_calls" or (mark.step and not _attach(mark, turns))]
    outermost = _nest(turns)
    last = outermost[-1] if outermost else None
    if last and not last.exchanges and not is_cut:
        last.marks, late = last.marks + late, []
    answer = None if last and last.reply and last.reply["output"] == details.run["output"] else details.run["output"]
    first, final = ([mark for mark in marks if mark.place == place] for place in ("start", "end"))
    return Timeline(first, opening, outermost, answer, late, final, is_cut)


def _turns(details: RunDetails, most: int) -> tuple[list[Turn], bool]:
    turns, room = [], most
    for number, reply in enumerate([None, *details.llm_calls[:most]]):
        steps = details.steps(number)
        if reply or steps:
            turns.append(Turn(number, reply, [Exchange(*pair) for pair in steps[:room]]))
        if (room := room - len(steps)) < 0:
            return turns, True
    return turns, len(details.llm_calls) > most


def _attach(mark: Mark, turns: list[Turn]) -> bool:
    """Put a mark before its step. False if that step is not shown."""
    for turn in turns:
        for place, exchange in enumerate(turn.exchanges):
            row = exchange.call if mark.place == "calls" else exchange.request
            if row and row["step"] == mark.step:
                before_turn = exchange.request and turn.reply and (place == 0 or mark.needs_own_turn)
                (turn if before_turn else exchange).marks.append(mark)
                return True
    return False


def _nest(turns: list[Turn]) -> list[Turn]:
    """Move each turn, and each call that a tool's code made, under the call that it ran in. Gives the turns left."""
    outermost: list[Turn] = []
    by_span: dict[str, Exchange] = {}
    above: dict[Exchange, list[Exchange]] = {}  # the calls that each one ran in, the outermost first
    latest: dict[str | None, Turn] = {}  # by agent
    last_turns = {turn.reply["agent"]: turn.number for turn in turns if turn.reply}

    def chain(host: Exchange | None) -> list[Exchange]:
        return [*above[host], host][:_DEEPEST] if host else []

    def waiting_on(reply: Row) -> Iterator[list[Exchange]]:
        """For each other agent, the calls of its latest turn that were under way during this model call."""
        for agent, turn in latest.items():
            if agent != reply["agent"] or reply["tool_span_id"]:
                goes_on = last_turns[agent] > reply["turn"]
                yield [
                    exchange
                    for exchange in turn.exchanges
                    if exchange.call
                    and _is_during(reply, exchange.call, goes_on=goes_on)
                    and not any(outer.call and outer.call["agent"] == reply["agent"] for outer in above[exchange])
                ]

    for turn in turns:
        hosts = []
        if reply := turn.reply:
            host = by_span.get(reply["tool_span_id"])
            # Some emitters hang a sub-agent beside the tool's span, and some calls have no span.
            if not host and (found := [one for calls in waiting_on(reply) if (one := _sole(calls, reply["agent"]))]):
                host = max(found, key=lambda exchange: len(above[exchange]))
            if host and reply["tool_span_id"]:
                by_span[reply["tool_span_id"]] = host
            hosts, latest[reply["agent"]] = chain(host), turn
        (hosts[-1].inner if hosts else outermost).append(turn)
        exchanges, turn.exchanges = turn.exchanges, []
        for exchange in exchanges:
            call = exchange.call
            own = chain(by_span.get(call["tool_span_id"])) if call and not exchange.request else []
            above[exchange] = own or hosts
            if own and own != hosts:
                if not own[-1].inner or own[-1].inner[-1].reply:
                    own[-1].inner.append(Turn(0, None, []))
                own[-1].inner[-1].exchanges.append(exchange)
            else:
                turn.exchanges.append(exchange)
            if call and call["span_id"]:
                by_span[call["span_id"]] = exchange
    return outermost


def _is_during(reply: Row, call: Row, *, goes_on: bool) -> bool:
    """By the clock. A call with no span lasts until its agent goes on, if it does."""
    if call["name"].startswith(_HAND_OFFS):
        return False
    return bool(call["start_time"] <= reply["start_time"] < call["end_time"]) if call["start_time"] else goes_on


def _sole(calls: list[Exchange], agent: str | None) -> Exchange | None:
    """The only one of these, or else the only one whose tool is named after the agent."""
    if len(calls) > 1 and agent:
        calls = [each for each in calls if each.call and agent.lower() in each.call["name"].lower()]
    return calls[0] if len(calls) == 1 else None
