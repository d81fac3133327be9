"""Requests that wait for their tool or their result. They are how a loop with no enclosing span stays one run."""

import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from otel_toolcheck.capture import state
from otel_toolcheck.capture.apis.offered import Offered
from otel_toolcheck.capture.apis.prompt import Prompt
from otel_toolcheck.capture.values import parse_arguments
from otel_toolcheck.messages.types import RequestPart, ResultPart

if TYPE_CHECKING:
    from otel_toolcheck.capture.runs import Run

MAX_WAITING_RUNS = 10_000
MAX_IDLE_SECONDS = 15 * 60.0
_MAX_REQUESTS_OF_A_RUN = 1_000
# Providers that count their ids, as in call_0, write shorter ones than those that draw them at random.
_UNIQUE_ID_LENGTH = 20
# The name under which a turn waits that the model left open without asking for anything.
GOING_ON = ""
_PERFECT_FIT = 7  # the question (4), the arguments (2) and the length of the history (1) all agree


@dataclass(slots=True, eq=False)
class Turn:
    """What the next model call must agree with to continue this one."""

    run: "Run"
    number: int
    question: int | None
    history_length: int
    offered: Offered | None
    system_fingerprint: str | None
    response_id: str | None = None


@dataclass(slots=True, eq=False)
class Pending:
    turn: Turn
    id: str | None
    name: str
    arguments: Any
    started: bool = False  # a tool call has been matched with it

    @property
    def key(self) -> str:
        return self.id or self.name


class Waiting:
    def __init__(self) -> None:
        self._by_key: dict[str, dict[Pending, None]] = {}
        self._by_name: dict[str, dict[Pending, None]] = {}
        self._without_id: set[Pending] = set()
        self._idle_since: OrderedDict[Run, float] = OrderedDict()

    def add(self, pending: Pending) -> None:
        with state.lock:
            held = pending.turn.run.pending
            if len(held) >= _MAX_REQUESTS_OF_A_RUN:
                self.remove(held[:1])
            held.append(pending)
            if not pending.id:
                self._without_id.add(pending)
            self._by_key.setdefault(pending.key, {})[pending] = None
            self._by_name.setdefault(pending.name, {})[pending] = None

    def remove(self, requests: list[Pending]) -> None:
        with state.lock:
            for pending in list(requests):
                self._without_id.discard(pending)
                for index, key in ((self._by_key, pending.key), (self._by_name, pending.name)):
                    if (same := index.get(key)) is not None:
                        same.pop(pending, None)
                        if not same:
                            index.pop(key, None)
                if pending in pending.turn.run.pending:
                    pending.turn.run.pending.remove(pending)

    def named(self, name: str) -> list[Pending]:
        with state.lock:
            return list(self._by_name.get(name, ()))

    def park(self, run: "Run") -> None:
        """The implicit run now waits for a call that may never come."""
        with state.lock:
            self._idle_since[run] = time.monotonic()
            self._idle_since.move_to_end(run)
            crowded = len(self._idle_since) > MAX_WAITING_RUNS
        if crowded:
            self.evict()

    def unpark(self, run: "Run") -> None:
        with state.lock:
            self._idle_since.pop(run, None)

    def evict(self, *, everything: bool = False) -> None:
        while True:
            with state.lock:
                if not self._idle_since:
                    return
                run, since = next(iter(self._idle_since.items()))
                crowded = len(self._idle_since) > MAX_WAITING_RUNS
                if not (everything or crowded or time.monotonic() - since > MAX_IDLE_SECONDS):
                    return
                del self._idle_since[run]
            run.abandoned = True
            run.root.end()

    def continued_by(self, prompt: Prompt, app_trace: int) -> Turn | None:
        """The turn whose requests this input answers. Ids are reused, so the rest must agree too."""
        if prompt.results:
            result = prompt.results[0]
        elif prompt.history and prompt.tail == len(prompt.history):
            result = ResultPart(None, GOING_ON)
        else:
            return None
        if not self._without_id and result.id not in self._by_key:
            return None
        echo = echo_of(prompt, result)
        keys = {result.id, result.name, echo.name if echo else None}
        if self._by_key.keys().isdisjoint(keys):
            return None
        question = prompt.question(before=prompt.tail)
        arguments = parse_arguments(echo.arguments) if echo else None

        def fit(pending: Pending, near: bool) -> int:
            turn = pending.turn
            if turn.run.app_trace != app_trace or not answers(result, echo, pending):
                return 0
            if prompt.previous_reply:
                return _PERFECT_FIT if prompt.previous_reply == turn.response_id else 0
            same_question = question == turn.question
            same_arguments = echo is None or arguments == pending.arguments
            unique_id = len(pending.id or "") >= _UNIQUE_ID_LENGTH
            if not (same_question and same_arguments) and not (
                (near or unique_id) and (same_question or same_arguments)
            ):
                return 0
            in_step = prompt.history_on_server or prompt.begins_reply_at(turn.history_length)
            return 4 * same_question + 2 * same_arguments + in_step

        best, best_fit = None, 0
        near = [pending for run in state.recent.get() if run.is_open() for pending in run.pending]
        for is_near in (True, False):
            far = (pending for key in keys if key is not None for pending in reversed(list(self._by_key.get(key, ()))))
            for pending in near if is_near else far:
                if (found := fit(pending, is_near)) > best_fit:
                    best, best_fit = pending.turn, found
                    if found == _PERFECT_FIT:
                        return best
        return best


def echo_of(prompt: Prompt, result: ResultPart) -> RequestPart | None:
    for echo in prompt.echoes():
        if echo.id == result.id if result.id else echo.name == result.name:
            return echo
    return None


def answers(result: ResultPart, echo: RequestPart | None, pending: Pending) -> bool:
    if echo and echo.name != pending.name:
        return False
    if pending.id:
        return pending.id == result.id
    # The provider gave no id, so any on the result is the application's invention.
    return pending.name == (echo.name if echo else result.name)
