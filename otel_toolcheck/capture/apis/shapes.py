"""The interface that each model API's reader implements, and the reply that it gives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import msgspec

from otel_toolcheck.capture.values import Fields, fields, items, text
from otel_toolcheck.messages.types import RequestPart, ResultPart

# Who wrote a message. "tools" is a message that changes the offered tools in mid-conversation.
Side = Literal["system", "user", "assistant", "result", "tools"]


@dataclass(slots=True)
class Reply:
    id: str | None = None
    model: str | None = None
    text: str = ""
    requests: list[RequestPart] = field(default_factory=list)
    results: list[ResultPart] = field(default_factory=list)  # of tools that ran on the server
    finish_reason: str | None = None
    finished: bool = False  # the response is complete
    goes_on: bool = False  # the turn continues in another call
    error: str | None = None
    input_tokens: Any = None
    output_tokens: Any = None
    cache_read_tokens: Any = None
    cache_write_tokens: Any = None
    reasoning_tokens: Any = None
    billing: dict[str, Any] | None = None  # what else its price depends on


class Assembler(ABC):
    """Builds a reply from a stream's events."""

    # Events that it cannot decode are added as plain JSON.
    decoder: ClassVar[msgspec.json.Decoder[Any]] = msgspec.json.Decoder()

    @abstractmethod
    def add(self, events: list[Any]) -> None: ...

    @abstractmethod
    def reply(self) -> Reply:
        """The reply so far."""


class Api(ABC):
    attributes: ClassVar[dict[str, str]] = {}

    def history(self, body: Fields) -> list[Fields]:
        return [message if type(message) is dict else fields(message) for message in items(body.get("messages"))]

    def system(self, body: Fields) -> str:
        """The system prompt, where it is sent beside the messages."""
        return ""

    def previous_reply(self, body: Fields) -> str | None:
        """The id of the reply that the call continues, when the history is on the server."""
        return None

    def resumes(self, body: Fields) -> bool:
        """Whether the call says that it takes up a reply that was paused."""
        return False

    def conversation(self, body: Fields) -> str | None:
        return None

    @abstractmethod
    def side(self, message: Fields) -> Side: ...

    @abstractmethod
    def requests(self, message: Fields) -> list[RequestPart]: ...

    @abstractmethod
    def results(self, message: Fields) -> list[ResultPart]: ...

    @abstractmethod
    def tools(self, body: Fields) -> Any:
        """The offered tools as they were sent; None when only the server knows them."""

    @abstractmethod
    def definitions(self, tool: Fields) -> list[dict[str, Any]] | None:
        """One entry of `tools` as flat definitions; None when it stands for tools that it does not name."""

    @abstractmethod
    def tool_choice(self, body: Fields) -> str | None: ...

    @abstractmethod
    def reply(self, response: Fields) -> Reply: ...

    @abstractmethod
    def assembler(self, keep_text: bool) -> Assembler: ...


def text_of(content: Any) -> str:
    """The text of content that is a string or a list of blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(found for block in items(content) if (found := text(fields(block).get("text"))))


def definition(kind: str, name: Any, description: Any = None, parameters: Any = None) -> dict[str, Any]:
    found = {"type": kind, "name": text(name) or kind, "description": text(description), "parameters": parameters}
    return {key: value for key, value in found.items() if value is not None}
