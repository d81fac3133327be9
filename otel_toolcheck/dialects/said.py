"""What the user said in a model call's input, read into its facts."""

from collections.abc import Iterator
from typing import Any

from otel_toolcheck.dialects.facts import Facts
from otel_toolcheck.dialects.history import History
from otel_toolcheck.messages.types import Message
from otel_toolcheck.messages.user import bounded, user_messages


def read_continuation(request: dict[str, Any], facts: Facts) -> None:
    """A request that goes on from a history which the provider holds does not show what was said in it."""
    if facts.said_earlier is None and (request.get("previous_response_id") or request.get("conversation")):
        facts.said_earlier = [None]


def read_said(history: History, tail: list[Message], facts: Facts) -> None:
    """`tail` holds the messages since the model's last reply. Call it before counting the history's earlier turns."""
    end = len(history.roles)
    if not tail:  # the application wrote the start of the reply
        end = _start_of(history, end, replies=True)
        tail = [*map(history.message, range(_start_of(history, end, replies=False), end))]
    end -= len(tail)
    facts.said = _after_reply(history, end, tail)
    # In the middle of a tool loop, each call would repeat what the first one has.
    if facts.said_earlier is not None or any(message.results for message in tail):
        return
    earlier = bounded(_before(history, end)) if end else []
    # Our capture counts the earlier turns even if it records none, unless the provider holds them.
    on_server = facts.earlier_turns is None and facts.numbered_turn == 1
    facts.said_earlier = [None, *earlier] if on_server or len(earlier) < (facts.earlier_turns or 0) else earlier


def _after_reply(history: History, end: int, given: list[Message]) -> list[str | None]:
    """What the user said in `given`, which follows the reply that stops at `end`."""
    if not any(message.has_content and message.role == "user" for message in given):
        return []
    return user_messages([*map(history.message, range(_start_of(history, end, replies=True), end)), *given])


def _before(history: History, end: int) -> Iterator[str | None]:
    """What the user said before the reply that stops at `end`, newest first."""
    while stop := _start_of(history, end, replies=True):
        end = _start_of(history, stop, replies=False)
        if "user" in history.roles[end:stop]:
            yield from reversed(_after_reply(history, end, [*map(history.message, range(end, stop))]))


def _start_of(history: History, end: int, *, replies: bool) -> int:
    while end and (history.roles[end - 1] == "assistant") == replies:
        end -= 1
    return end
