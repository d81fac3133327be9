"""The golden files of agentsnap, versions 1.0 and 1.1."""

from datetime import datetime
from typing import Annotated, Any

import msgspec

from otel_toolcheck.dialects.facts import Facts
from otel_toolcheck.dialects.model_calls import read_input
from otel_toolcheck.messages.values import canonical
from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.otlp.values import fitted

Name = Annotated[str, msgspec.Meta(min_length=1)]


class Request(msgspec.Struct):
    name: Name
    args: Any = None


class ModelCall(msgspec.Struct, tag="llm_call"):
    messages: Any = None
    response: Any = None
    tool_requests: list[Request] | None = None  # left out by version 1.0, and for some streams


class ToolCall(msgspec.Struct, tag="tool_call"):
    name: Name
    args: Any = None
    result: Any = None


class Golden(msgspec.Struct):
    trace: list[ModelCall | ToolCall]
    input: Any = None
    output: Any = None
    model: str | None = None
    recorded_at: datetime | None = None

    @property
    def model_calls(self) -> list[ModelCall]:
        return [step for step in self.trace if isinstance(step, ModelCall)]

    @property
    def calls(self) -> list[ToolCall]:
        return [step for step in self.trace if isinstance(step, ToolCall)]

    @property
    def requests(self) -> list[Request] | None:
        """None unless every model call has its own recorded."""
        turns = [call.tool_requests for call in self.model_calls]
        return [request for turn in turns for request in turn or ()] if turns and None not in turns else None

    @property
    def question(self) -> str | None:
        facts = Facts()
        if (calls := self.model_calls) and isinstance(calls[0].messages, list):
            read_input(calls[0].messages, facts)
        return facts.input or as_text(self.input)


def as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else canonical(value)


def is_golden(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("trace"), list) and "version" in document


def read_golden(document: dict[str, Any]) -> Golden:
    """Raises DecodeError."""
    version = str(document["version"])
    if version.partition(".")[0] != "1":
        raise DecodeError(f"this agentsnap golden has version {version[:20]}, and toolcheck reads version 1")
    return fitted(document, Golden)
