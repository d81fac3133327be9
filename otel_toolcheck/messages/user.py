"""What the user said in a history: the text of the user's messages, never a tool's result that one of them carries.

None stands for a message whose text was not recorded, or that follows an unanswered request and so may be its result.
"""

from collections.abc import Iterable

from otel_toolcheck.messages.types import Message

# How much is kept of the earlier turns that a history replays. Every turn of a conversation repeats them.
MOST_EARLIER_MESSAGES = 100
MOST_EARLIER_CHARACTERS = 32_768


def user_messages(messages: Iterable[Message]) -> list[str | None]:
    """The text of each of the user's messages, oldest first."""
    said: list[str | None] = []
    unanswered, in_reply = 0, False
    for message in messages:
        if message.role == "assistant":
            asked = sum(not (request.on_server or request.paused) for request in message.requests)
            unanswered, in_reply = asked + (unanswered if in_reply else 0), True
            continue
        unanswered, in_reply = unanswered - len(message.results), False
        if message.role == "user" and message.has_content:
            said.append(None if unanswered > 0 else "\n".join(message.texts) or None)
    return said


def bounded(newest_first: Iterable[str | None]) -> list[str | None]:
    """The newest of these earlier messages that fit the limits, oldest first, after one None for the rest."""
    kept: list[str | None] = []
    size = 0
    for said in newest_first:
        size += len(said or "")
        if len(kept) == MOST_EARLIER_MESSAGES or size > MOST_EARLIER_CHARACTERS:
            kept.append(None)
            break
        kept.append(said)
    return kept[::-1]
