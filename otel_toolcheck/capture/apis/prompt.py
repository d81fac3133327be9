"""What a call's input says about the run that it belongs to. Only the history's tail is read closely."""

from collections.abc import Iterator

from otel_toolcheck.capture.apis.shapes import Api, text_of
from otel_toolcheck.capture.values import Fields
from otel_toolcheck.messages.text_requests import text_request
from otel_toolcheck.messages.types import Message, RequestPart, ResultPart
from otel_toolcheck.messages.user import user_messages


class Prompt:
    """Refers to the caller's own messages, so it must not outlive the start of the call."""

    __slots__ = ("_echoes", "api", "conversation", "history", "previous_reply", "results", "resumes", "sides", "tail")

    def __init__(self, api: Api, body: Fields) -> None:
        self.api = api
        self.history = history = api.history(body)
        self.sides = sides = list(map(api.side, history))
        self.previous_reply = api.previous_reply(body)
        self.conversation = api.conversation(body)
        self.resumes = api.resumes(body)
        tail = len(sides)
        while tail and sides[tail - 1] != "assistant":
            tail -= 1
        self.tail = tail  # where the messages since the model last spoke begin
        self.results: list[ResultPart] = []
        for index in range(tail, len(sides)):
            if sides[index] == "result" and not self.resumes:  # the paused call has sent them
                self.results += api.results(history[index])
        self._echoes: list[RequestPart] | None = None
        for place, result in enumerate(self.results):
            if not result.id and not result.name and place < len(self.echoes()):
                result.name = self.echoes()[place].name

    @property
    def history_on_server(self) -> bool:
        return bool(self.previous_reply or self.conversation)

    def drop_results_of(self, tools: frozenset[str]) -> None:
        ids = {echo.id for echo in self.echoes() if echo.id and echo.name in tools}
        self.results = [result for result in self.results if result.id not in ids and result.name not in tools]

    def has_new_question(self) -> bool:
        return "user" in self.sides[self.tail :]

    def begins_reply_at(self, index: int) -> bool:
        """Whether the model's last reply starts at that place, as it does if the caller only added to the history."""
        return index < self.tail and self.sides[index] == "assistant" and "user" not in self.sides[index : self.tail]

    def reply_start(self) -> int:
        """Where the model's last messages begin."""
        start = self.tail
        while start and self.sides[start - 1] == "assistant":
            start -= 1
        return start

    def echoes(self) -> list[RequestPart]:
        """The requests in the model's last messages, as the caller replays them."""
        if self._echoes is None:
            reply = self.history[self.reply_start() : self.tail]
            self._echoes = [request for echo in reply for request in self.api.requests(echo)]
        return self._echoes

    def follows_open_request(self) -> bool:
        """Whether the model last asked for a tool, in a request or in its text, and no result follows as such."""
        if self.results or not self.tail:
            return False
        asked = any(not request.on_server for request in self.echoes())
        return asked or text_request(text_of(self.history[self.tail - 1].get("content"))) is not None

    def question(self, before: int | None = None) -> int | None:
        """A hash of the user's last message, or of the last one before that place."""
        if self.conversation:
            return hash(self.conversation)
        for index in range((len(self.sides) if before is None else before) - 1, -1, -1):
            if self.sides[index] == "user":
                return hash(text_of(self.history[index].get("content")))
        return None

    def is_remark(self, index: int) -> bool:
        """Whether the message at that place holds the user's text along with results."""
        message = self.history[index]
        return self.sides[index] == "result" and message.get("role") == "user" and bool(text_of(message.get("content")))

    def said(self, start: int, end: int) -> list[str | None]:
        """What the user said between those places, as in messages/user.py."""
        return user_messages(map(self.message, range(start, end)))

    def message(self, index: int) -> Message:
        side, raw = self.sides[index], self.history[index]
        if side == "assistant":
            return Message(side, requests=self.api.requests(raw))
        results = [result for result in self.api.results(raw) if not result.approval] if side == "result" else []
        if side == "user" or self.is_remark(index):
            return Message("user", [text_of(raw.get("content"))], results=results, has_content=True)
        return Message("tool", results=results)

    def results_between(self, start: int) -> Iterator[ResultPart]:
        """Results from that place up to the tail: some loops put each one right after its own request."""
        for index in range(start, self.tail):
            if self.sides[index] == "result":
                yield from self.api.results(self.history[index])

    def results_since_question(self) -> int | None:
        """At least this many results follow the user's last message. None without one, or if no result ends it all."""
        if not self.results or self.has_new_question() or "user" not in self.sides:
            return None
        newest_first = self.sides[self.tail - 1 :: -1]
        return newest_first[: newest_first.index("user")].count("result") + 1

    def earlier_turns(self) -> int:
        """How many of the user's turns come before the last. Messages in a row are one turn."""
        turns, previous = 0, None
        for side in self.sides:
            if side in ("user", "assistant", "result"):
                turns += side == "user" and previous not in ("user", "result")
                previous = side
        return max(turns - 1, 0)

    def system(self, body: Fields) -> str:
        prompts = [found] if (found := self.api.system(body)) else []
        for side, message in zip(self.sides, self.history, strict=True):
            if side != "system":
                break
            prompts.append(text_of(message.get("content")))
        return prompts[0] if len(prompts) == 1 else "\n".join(prompts)
