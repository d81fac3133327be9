"""A model API's message history, bare or under the key `messages`."""

import time
from itertools import chain
from typing import Any

from otel_toolcheck import names
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.messages.histories import Raw, as_messages, exchanges, starts_a_history
from otel_toolcheck.messages.reading import read_message
from otel_toolcheck.messages.user import bounded, user_messages
from otel_toolcheck.messages.values import canonical, first, mapping, text
from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.otlp.records import Attributes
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
    labels = _attributes(head.get("attributes"))
    labels |= {attribute: text(head.get(key)) or labels.get(attribute) for key, attribute in _LABELS.items()}
    if len(found) > 1:
        labels["gen_ai.conversation.id"] = labels["gen_ai.conversation.id"] or digest
    call = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": text(head.get("model")),
        "gen_ai.system_instructions": head.get("system"),
        "gen_ai.tool.definitions": as_text(first(head, "tools", "functions")),
    }
    said: list[str | None] = []
    unanswered: list[Raw] = []
    for number, turns in enumerate(found):
        steps = [
            call
            | {
                names.EARLIER_TURNS: number,
                names.EARLIER_MESSAGES: canonical(bounded(reversed(said))) if said and not index else None,
                # The reply before it is all that a result needs of the history.
                "gen_ai.input.messages": canonical((turns[index - 1].reply if index else unanswered) + turn.given),
                "gen_ai.output.messages": canonical(turn.reply) if turn.reply else None,
            }
            for index, turn in enumerate(turns)
        ]
        run = labels | {names.ABANDONED: None if turns[-1].reply else True}
        decoded.spans += run_spans(content_id(f"{digest} {number}"), clock, run, steps, text(head.get("service")))
        clock += (len(steps) + 1) * TICK_NS
        exchange = (raw for turn in turns for raw in turn.given + turn.reply)
        said += user_messages(map(read_message, chain(unanswered, exchange)))
        unanswered = turns[-1].reply if turns[-1].requests else []


def _attributes(given: Any) -> Attributes:
    """The run's own attributes. Nested maps are flattened with dots, as span attributes are."""
    if not isinstance(given, dict | None):
        raise DecodeError(f"attributes must be a map of names to values, not {canonical(given)[:80]}")
    flat: Attributes = {}
    for key, value in (given or {}).items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": item for inner, item in _attributes(value).items()}
        else:
            flat[key] = value
    return {key: value for key, value in flat.items() if key not in ("gen_ai.operation.name", names.KIND)}


FORMAT = Format("message history", _matches, _add)
