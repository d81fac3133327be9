"""`toolcheck.check_tool_choice()`: a sequence checked on a message history, with no spans and no store."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from otel_toolcheck.messages.histories import as_messages, exchanges
from otel_toolcheck.messages.reading import arguments_of
from otel_toolcheck.rules.documents import Document
from otel_toolcheck.rules.language import Contract, Match
from otel_toolcheck.rules.sequences import Matcher, ToolUse
from otel_toolcheck.text import printable


class ToolChoice(tuple[bool, list[str]]):
    """Unpacks as `ok, actual`. Unlike other pairs it is true only if `ok` is, so that it can be asserted."""

    message: str

    def __new__(cls, ok: bool, actual: list[str], message: str) -> Self:
        result = super().__new__(cls, (ok, actual))
        result.message = message
        return result

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (*self, self.message)

    @property
    def ok(self) -> bool:
        return self[0]

    @property
    def actual(self) -> list[str]:
        return self[1]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"ToolChoice(ok={self.ok}, actual={self.actual}, message={self.message!r})"


def check_tool_choice(
    messages: Any, expected: str | Sequence[str | Mapping[str, Any]], *, match: Match = "exact", tolerance: int = 0
) -> ToolChoice:
    """Whether the tools that the model asked for in `messages` are the expected ones.

    `messages` is an Anthropic or OpenAI history, as dicts or SDK objects, or one response. `expected`, `match` and
    `tolerance` are a contract's `sequence`, `match` and `tolerance`. Raises ToolcheckError if either is malformed.
    """
    steps = [expected] if isinstance(expected, str) else expected
    keys = {"name": "expected", "sequence": steps, "match": match, "tolerance": tolerance}
    contract = Document(keys, "check_tool_choice").validate(Contract)
    turns = [turn for exchange in exchanges(as_messages(messages)) for turn in exchange]
    path = [
        ToolUse(request.name, number, *arguments_of(request))
        for number, turn in enumerate(turns, 1)
        for request in turn.requests
        if not request.paused
    ]
    actual = [use.name for use in path]
    if answer := Matcher(contract).judge(path, "whole"):
        return ToolChoice(False, actual, printable(answer.message or answer.cause))
    return ToolChoice(True, actual, printable(f"the model asked for {', '.join(actual) or 'no tool'}, as expected"))
