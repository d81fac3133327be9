"""The golden files of agentsnap, versions 1.0 and 1.1."""

import time
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from otel_toolcheck import names
from otel_toolcheck.dialects.facts import Facts
from otel_toolcheck.dialects.model_calls import read_input
from otel_toolcheck.messages.values import canonical
from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.otlp.records import Attributes
from otel_toolcheck.otlp.values import Decoded, checked_time, convert, plain
from otel_toolcheck.sources.formats import Format
from otel_toolcheck.sources.transcripts import as_text, content_id, run_spans

Name = Annotated[str, msgspec.Meta(min_length=1)]


class GoldenRequest(msgspec.Struct):
    name: Name
    args: Any = None


class GoldenModelCall(msgspec.Struct, tag="llm_call"):
    messages: Any = None
    response: Any = None
    tool_requests: list[GoldenRequest] | None = None  # left out by version 1.0, and for some streams


class GoldenToolCall(msgspec.Struct, tag="tool_call"):
    name: Name
    args: Any = None
    result: Any = None


class Golden(msgspec.Struct):
    trace: list[GoldenModelCall | GoldenToolCall]
    input: Any = None
    output: Any = None
    model: str | None = None
    recorded_at: datetime | None = None

    @property
    def model_calls(self) -> list[GoldenModelCall]:
        return [step for step in self.trace if isinstance(step, GoldenModelCall)]

    @property
    def calls(self) -> list[GoldenToolCall]:
        return [step for step in self.trace if isinstance(step, GoldenToolCall)]

    @property
    def requests(self) -> list[GoldenRequest] | None:
        """None unless every model call has its own recorded."""
        turns = [call.tool_requests for call in self.model_calls]
        return [request for turn in turns for request in turn or ()] if turns and None not in turns else None

    @property
    def question(self) -> str | None:
        facts = Facts()
        if (calls := self.model_calls) and isinstance(calls[0].messages, list):
            read_input(calls[0].messages, facts)
        return facts.input or as_text(self.input)


def is_golden(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("trace"), list) and "version" in document


def read_golden(document: dict[str, Any]) -> Golden:
    """Raises DecodeError."""
    version = str(document["version"])
    if version.partition(".")[0] != "1":
        raise DecodeError(f"this agentsnap golden has version {version[:20]}, and toolcheck reads version 1")
    return convert(document, Golden)


def _add(document: Any, decoded: Decoded) -> None:
    golden = read_golden(document)
    if not golden.trace:
        raise DecodeError("this agentsnap golden holds no step")
    model = None if golden.model == "unknown" else golden.model
    steps = [
        _model_call(step, model) if isinstance(step, GoldenModelCall) else _tool_call(step) for step in golden.trace
    ]
    start_ns = time.time_ns()
    if recorded := golden.recorded_at:
        start_ns = checked_time(round(recorded.replace(tzinfo=recorded.tzinfo or UTC).timestamp() * 1e6) * 1000)
    run = {names.INPUT: golden.question, names.OUTPUT: as_text(golden.output)}
    decoded.spans += run_spans(content_id(canonical(plain(document))), start_ns, run, steps, None)


def _model_call(call: GoldenModelCall, model: str | None) -> Attributes:
    reply = None
    if call.tool_requests is not None:
        parts = [{"type": "tool_call", "name": asked.name, "arguments": asked.args} for asked in call.tool_requests]
        reply = canonical([{"role": "assistant", "parts": [{"type": "text", "content": call.response}, *parts]}])
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": model, "gen_ai.output.messages": reply}


def _tool_call(call: GoldenToolCall) -> Attributes:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.call.arguments": as_text(call.args),
        "gen_ai.tool.call.result": as_text(call.result),
    }


FORMAT = Format("agentsnap golden", is_golden, _add)
