"""A model API's message history, bare or under the key `messages`."""

import time
from typing import Any

from otel_toolcheck import names
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.messages.histories import as_messages, exchanges, starts_a_history
from otel_toolcheck.messages.values import canonical, first, mapping, text
from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.otlp.values import Decoded, plain
from otel_toolcheck.sources.formats import Format
from otel_toolcheck.sources.transcripts import TICK_NS, as_text, content_id, run_spans

_LABELS = {"agent": "gen_ai.agent.name", "intent": names.INTENT, "conversation_id": "gen_ai.conversation.id"}


def _matches(document: Any) -> bool:
    messages = document.get("messages") if isinstance(document, dict) else document
    return isinstance(messages, list) and bool(messages) and starts_a_history(messages[0])


def _add(document: Any, decoded: Decoded) -> None:
    """One run for each thing that the user said. A call is inferred from its result, as in a trace."""
    document = plain(document)
    head = mapping(document)
    try:
        found = exchanges(as_messages(head.get("messages", document)))
    except ToolcheckError as error:
        raise DecodeError(str(error)) from None
    if not found:
        raise DecodeError("this message history holds no reply from the model")
    digest, clock = content_id(canonical(document)), time.time_ns()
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
        decoded.spans += run_spans(content_id(f"{digest} {number}"), clock, run, steps, text(head.get("service")))
        clock += (len(steps) + 1) * TICK_NS


FORMAT = Format("message history", _matches, _add)
