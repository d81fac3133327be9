"""A message history, as dicts or SDK objects, split into exchanges: a user message and the model calls after it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.messages.reading import read_message, role_of
from otel_toolcheck.messages.types import RequestPart
from otel_toolcheck.messages.values import first, mapping
from otel_toolcheck.otlp.limits import MAX_NESTING
from otel_toolcheck.otlp.values import plain

Raw = dict[str, Any]

# What has a type and no role: the Responses API's items, Anthropic's blocks, and LangChain's messages.
_ROLELESS = {"reasoning", "mcp_list_tools", "compaction", "item_reference"}
_ROLELESS |= {"text", "thinking", "redacted_thinking", "human", "ai", "system", "tool"}
_ROLELESS_ENDINGS = ("_call", "_call_output", "_approval_request", "_approval_response", "tool_use", "tool_result")
_BODIES = {"content", "parts", "tool_calls", "function_call"}


@dataclass
class HistoryTurn:
    """One model call: what is new in its input, and its reply."""

    given: list[Raw] = field(default_factory=list)
    reply: list[Raw] = field(default_factory=list)
    requests: list[RequestPart] = field(default_factory=list)


def is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    if isinstance(item.get("role"), str):
        return not _BODIES.isdisjoint(item)
    kind = item.get("type")
    if kind == "constructor":
        return str(item.get("id")).endswith("Message']")
    return isinstance(kind, str) and (kind in _ROLELESS or kind.endswith(_ROLELESS_ENDINGS))


def starts_a_history(item: Any) -> bool:
    """Stricter than is_message, since other JSON has a type too, and must not be imported as a run."""
    if not is_message(item) or "role" in item:
        return is_message(item)
    return role_of(item) in ("user", "system") and "content" in mapping(first(item, "kwargs", "data") or item)


def as_messages(history: Any) -> list[Raw]:
    """A flat list of plain messages. A whole response stands for the reply in it."""
    messages = list(_flattened(plain(_dumped(history, 0))))
    for number, message in enumerate(messages, 1):
        if not (is_message(message) or (isinstance(message, dict) and "role" in message)):
            found = (
                f"the keys {', '.join(list(message)[:6])}" if message and isinstance(message, dict) else repr(message)
            )
            raise ToolcheckError(
                f"item {number} of the history is not a message, with a role and content: got {found[:80]}"
            )
    return messages


def _dumped(value: Any, depth: int) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if depth > MAX_NESTING:
        raise ToolcheckError(f"the history is nested more than {MAX_NESTING} deep")
    if hasattr(type(value), "model_dump"):
        value = value.model_dump(exclude_none=True, warnings=False)
    if isinstance(value, Mapping):
        return {str(key): _dumped(item, depth + 1) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [_dumped(item, depth + 1) for item in value]
    return _dumped(vars(value), depth + 1) if getattr(value, "__dict__", None) else str(value)


def _flattened(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _flattened(item)
    elif not isinstance(value, dict) or "role" in value or is_message(value):
        yield value
    elif isinstance(choices := value.get("choices"), list) and choices and isinstance(choices[0], dict):
        yield choices[0].get("message", value)
    elif isinstance(inner := value.get("messages", value.get("output")), list):
        yield from _flattened(inner)
    else:
        yield value


def exchanges(messages: list[Raw]) -> list[list[HistoryTurn]]:
    """One list of turns for each user message. The last turn has no reply if the history ends early."""
    turns = [HistoryTurn()]
    opens = [True]
    answers = False
    for raw in messages:
        message = read_message(raw)
        if message.role == "assistant":
            turns[-1].reply.append(raw)
            turns[-1].requests += message.requests
            continue
        if turns[-1].reply:
            turns.append(HistoryTurn())
            opens.append(False)
            answers = False
        turns[-1].given.append(raw)
        # User text that is sent along with results does not start an exchange.
        answers = answers or bool(message.results)
        if len(turns) > 1:
            opens[-1] = not answers and (opens[-1] or (message.role == "user" and message.has_content))
    found: list[list[HistoryTurn]] = []
    for turn, opening in zip(turns, opens, strict=True):
        if opening:
            found.append([])
        found[-1].append(turn)
    return [exchange for exchange in found if exchange[0].reply]
