"""What a run's spans already hold, so that a later model call records only what is new."""

from typing import NamedTuple

from otel_toolcheck.capture.apis.offered import Offered
from otel_toolcheck.capture.apis.prompt import Prompt
from otel_toolcheck.capture.apis.shapes import Reply, text_of
from otel_toolcheck.capture.values import text


class NewMessages(NamedTuple):
    """Places in a call's history."""

    start: int  # all from here on are new, or are the reply that the new ones answer
    earlier: list[int]  # user messages before that which were put in since, such as a summary of the history


class Recorded:
    """Holds hashes only: the caller's messages are its own to change or free."""

    __slots__ = ("_messages", "_systems", "_tool_sets")

    def __init__(self) -> None:
        self._messages: set[int] = set()  # what the user said, and each input's last reply and last message
        self._systems: set[str | None] = set()
        self._tool_sets: set[str] = set()

    def new_messages(self, prompt: Prompt) -> NewMessages:
        """Messages are known by content and not by place, as agents trim their histories and keep several."""
        sides, known = prompt.sides, self._messages
        start = prompt.reply_start() if known else 0
        while start and _key(prompt, start - 1) not in known:
            start -= 1
        said = {index: _key(prompt, index) for index, side in enumerate(sides) if side == "user"}
        earlier = [index for index, key in said.items() if index < start and key not in known]
        known.update(said.values())
        # The reply too, as agents clear old results and drop reminders that they appended.
        known.update(_key(prompt, end - 1) for end in (prompt.tail, len(sides)) if end)
        return NewMessages(start, earlier)

    def is_new_system(self, fingerprint: str | None) -> bool:
        new = fingerprint not in self._systems
        self._systems.add(fingerprint)
        return new

    def needs_definitions(self, offered: Offered, reply: Reply) -> bool:
        """Whether this call's span must hold the definitions of its tools.

        A request for a tool that was not offered needs them on its own span. Were the span that has them lost, the
        application's refusal would read as the result of a call.
        """
        if offered.fingerprint not in self._tool_sets:
            self._tool_sets.add(offered.fingerprint)
            return True
        return any(not request.on_server and request.name not in offered.names for request in reply.requests)


def _key(prompt: Prompt, index: int) -> int:
    api, side, message = prompt.api, prompt.sides[index], prompt.history[index]
    if side == "result":
        return hash(tuple((result.id, result.name, text_of(result.content)) for result in api.results(message)))
    requests = api.requests(message) if side == "assistant" else ()
    return hash((side, text_of(message.get("content")), *[(r.id, r.name, text(r.arguments)) for r in requests]))
