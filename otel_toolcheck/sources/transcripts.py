"""Message histories and agentsnap goldens as spans, so that the store reads them like any other run."""

import hashlib
import time
from datetime import UTC
from typing import Any

from otel_toolcheck import names
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.messages.histories import as_messages, exchanges, starts_a_history
from otel_toolcheck.messages.values import canonical, first, mapping, text
from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.otlp.records import Attributes, Span
from otel_toolcheck.otlp.values import Decoded, checked_time, plain
from otel_toolcheck.sources.agentsnap import ModelCall, ToolCall, as_text, read_golden

SCOPE = "toolcheck.untimed"
# Neither format has times. These ticks only keep the order.
_TICK_NS = 1000
_LABELS = {"agent": "gen_ai.agent.name", "intent": names.INTENT, "conversation_id": "gen_ai.conversation.id"}


def _digest(content: str) -> str:
    """Ids come from the content, so that importing twice changes nothing."""
    return hashlib.blake2b(content.encode(), digest_size=16).hexdigest()


def _run(trace_id: str, start_ns: int, run: Attributes, steps: list[Attributes], service: str | None) -> list[Span]:
    spans = []
    for number, step in enumerate([{"gen_ai.operation.name": "invoke_agent", names.KIND: "run", **run}, *steps]):
        start = start_ns + number * _TICK_NS
        spans.append(
            Span(
                trace_id,
                f"{number + 1:016x}",
                f"{1:016x}" if number else None,
                step["gen_ai.operation.name"],
                start_ns=start,
                end_ns=checked_time(start + (0 if number else len(steps) * _TICK_NS)),
                attributes={key: value for key, value in step.items() if value is not None},
                resource={"service.name": service} if service else {},
                scope_name=SCOPE,
            )
        )
    return spans


def is_history(document: Any) -> bool:
    messages = document.get("messages") if isinstance(document, dict) else document
    return isinstance(messages, list) and bool(messages) and starts_a_history(messages[0])


def add_history(document: Any, decoded: Decoded) -> None:
    """One run for each thing that the user said. A call is inferred from its result, as in a trace."""
    document = plain(document)
    head = mapping(document)
    try:
        found = exchanges(as_messages(head.get("messages", document)))
    except ToolcheckError as error:
        raise DecodeError(str(error)) from None
    if not found:
        raise DecodeError("this message history holds no reply from the model")
    digest, clock = _digest(canonical(document)), time.time_ns()
    labels = {attribute: text(head.get(key)) for key, attribute in _LABELS.items()}
    if len(found) > 1:
        labels["gen_ai.conversation.id"] = labels["gen_ai.conversation.id"] or digest
    call = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": text(head.get("model")),
        "gen_ai.system_instructions": head.get("system"),
        "gen_ai.tool.definitions": as_text(first(head, "tools", "functions")),
    }
    for number, turns in enumerate(found):
        steps = [
            call
            | {
                names.EARLIER_TURNS: number,
                # The reply before it is all that a result needs of the history.
                "gen_ai.input.messages": canonical((turns[index - 1].reply if index else []) + turn.given),
                "gen_ai.output.messages": canonical(turn.reply) if turn.reply else None,
            }
            for index, turn in enumerate(turns)
        ]
        run = labels | {names.ABANDONED: None if turns[-1].reply else True}
        decoded.spans += _run(_digest(f"{digest} {number}"), clock, run, steps, text(head.get("service")))
        clock += (len(steps) + 1) * _TICK_NS


def add_golden(document: Any, decoded: Decoded) -> None:
    golden = read_golden(document)
    if not golden.trace:
        raise DecodeError("this agentsnap golden holds no step")
    model = None if golden.model == "unknown" else golden.model
    steps = [_model_call(step, model) if isinstance(step, ModelCall) else _tool_call(step) for step in golden.trace]
    start_ns = time.time_ns()
    if recorded := golden.recorded_at:
        start_ns = checked_time(round(recorded.replace(tzinfo=recorded.tzinfo or UTC).timestamp() * 1e6) * 1000)
    run = {names.INPUT: golden.question, names.OUTPUT: as_text(golden.output)}
    decoded.spans += _run(_digest(canonical(plain(document))), start_ns, run, steps, None)


def _model_call(call: ModelCall, model: str | None) -> Attributes:
    reply = None
    if call.tool_requests is not None:
        parts = [{"type": "tool_call", "name": asked.name, "arguments": asked.args} for asked in call.tool_requests]
        reply = canonical([{"role": "assistant", "parts": [{"type": "text", "content": call.response}, *parts]}])
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": model, "gen_ai.output.messages": reply}


def _tool_call(call: ToolCall) -> Attributes:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.call.arguments": as_text(call.args),
        "gen_ai.tool.call.result": as_text(call.result),
    }
