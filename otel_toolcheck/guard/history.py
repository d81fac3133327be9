"""What a guard knows of the run in which a call is made."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from otel_toolcheck.messages.values import tool_result
from otel_toolcheck.otlp.values import plain
from otel_toolcheck.rules.policies import Call
from otel_toolcheck.rules.values import UNKNOWN

# Past any of these a history is emptied and marked as partial, which bounds memory.
MOST_CALLS = 100_000
MOST_BYTES = 64 << 20
_MOST_SAID_REFUSED = 10_000


class History:
    """The calls so far of one run or conversation. Only the guard changes it, under its lock."""

    def __init__(self, *, is_partial: bool = False) -> None:
        self.is_partial = is_partial  # earlier calls may be missing
        self.finished: list[Call] = []
        self.counts: Counter[str] = Counter()  # of the finished calls, by tool
        # Allowed or asked for, with no result yet. They count against a call, and never for it.
        self.unfinished: list[Call] = []
        # Their result reads as a refusal, which a tool could have imitated. They count only for `never_after`.
        self.said_refused: list[Call] = []
        self.summaries: dict[object, Any] = {}  # each check's own, so that it reads a finished call only once
        self._size = 0

    def add(self, call: Call, size: int = 0) -> None:
        """`size` is about how many bytes the call's arguments and result take."""
        self._size += size
        if len(self.finished) >= MOST_CALLS or self._size > MOST_BYTES:
            self.is_partial, self._size = True, size
            self.finished, self.counts, self.summaries = [], Counter(), {}
        self.finished.append(call)
        self.counts[call.tool] += 1

    def add_said_refused(self, call: Call) -> None:
        if len(self.said_refused) >= _MOST_SAID_REFUSED:
            self.is_partial, self.said_refused = True, []
        self.said_refused.append(call if call.failed else replace(call, failed=True))


@dataclass
class Situation:
    """A label is None when the run has none, and UNKNOWN when the guard was not told."""

    run: History = field(default_factory=History)
    conversation: History = field(default_factory=History)  # the run's own calls are in both
    said: list[str | None] = field(default_factory=list)  # by the user, oldest first; None: not known
    said_in_conversation: list[str | None] | None = None  # where `said` does not replay it all
    question: Any = UNKNOWN  # what the user said to begin this run
    turn: int | None = None  # the model turn that asks for the call; None when code makes it
    service: Any = UNKNOWN
    agent: Any = UNKNOWN  # the outermost
    intent: Any = UNKNOWN
    model: Any = UNKNOWN
    attributes: Mapping[str, Any] | Any = UNKNOWN
    attributes_whole: bool = True  # false if one that it lacks may only be missing
    pool: str | None = None  # limits across runs count the calls of one service and pool together
    clock: Callable[[], float] = time.monotonic  # in seconds, for limits across runs

    def call(self, tool: str, args: Any, agent: str | None = None) -> Call:
        """A call that is made now, by `agent` or else the outermost one."""
        said = None if not self.said else UNKNOWN if self.said[-1] is None else self.said[-1]
        agent_name = agent or self.agent
        return Call(tool, args, UNKNOWN, False, agent_name, self.intent, self.model, self.attributes, said, self.turn)


def unknown_situation() -> Situation:
    return Situation(History(is_partial=True), History(is_partial=True), said=[None])


def json_data(value: Any) -> Any:
    """Any Python value as the JSON data that it would be sent as."""
    return plain(msgspec.json.decode(_encode(value)))


def _dumped(value: Any) -> Any:
    if hasattr(type(value), "model_dump"):
        return value.model_dump(mode="json", warnings=False)
    return dict(value) if isinstance(value, Mapping) else str(value)


_encode = msgspec.json.Encoder(enc_hook=_dumped, decimal_format="number").encode


def read_arguments(args: Any) -> Any:
    """Arguments given as a mapping or as JSON text. UNKNOWN if they cannot be read."""
    try:
        if isinstance(args, str):
            return plain(msgspec.json.decode(args)) if args.strip() else {}
        return {} if args is None else json_data(args)
    except Exception:  # anything that an application's own objects may raise
        return UNKNOWN


def read_result(result: Any) -> tuple[Any, bool, int]:
    """A result as rules see it, whether it reports an error, and its size."""
    written, failed = tool_result(result if isinstance(result, str) else json_data(result))
    if written is None:
        return None if result is None else UNKNOWN, bool(failed), 0
    return msgspec.json.decode(written), bool(failed), len(written)
