"""The scripted model: for each question, the tools that it asks for, one a turn, and then its answer."""

import secrets
from collections.abc import Callable
from json import dumps
from typing import Any, NamedTuple

from otel_toolcheck.names import REFUSAL

Step = tuple[str, dict[str, Any]]
Json = dict[str, Any]

MODEL = "scripted"


class Case(NamedTuple):
    intent: str
    question: str
    steps: list[Step]
    answer: str
    on_refusal: Callable[[str], object] = str  # shown each refusal that the model is sent


_LIST: Step = ("list_rooms", {})
_CANCEL: Step = ("cancel_booking", {"booking": "B-1042"})


def _quote(room: str, hours: int) -> Step:
    return "get_quote", {"room": room, "tier": "pro", "hours": hours}


def _book(room: str, hours: int) -> Step:
    return "book_room", {"room": room, "hours": hours}


BEFORE = [
    Case("browse", "Which rooms are there?", [_LIST], "Focus, Studio and Boardroom."),
    Case("quote", "What is Studio for 2 hours on the pro tier?", [_quote("Studio", 2)], "It is $64."),
    Case("book", "Book Focus for 3 hours. I am on pro.", [_quote("Focus", 3), _book("Focus", 3)], "Booked."),
    Case("find", "Book me a room for ten.", [_LIST, _quote("Boardroom", 1), _book("Boardroom", 1)], "Booked."),
    Case("move", "Move B-1042 to Studio.", [_CANCEL, _quote("Studio", 2), _book("Studio", 2)], "Moved."),
]

# The answers stay the same, so only the tool calls show what went wrong.
_CHANGED = {
    "quote": [_quote("Studio", 2), _quote("Studio", 2)],
    "book": [_book("Focus", 3)],
    "find": [_LIST, _book("Boardroom", 1), _quote("Boardroom", 1)],
    "move": [_quote("Studio", 2), _book("Studio", 2)],
}
AFTER = [case._replace(steps=_CHANGED.get(case.intent, case.steps)) for case in BEFORE]


def _next_step(cases: list[Case], request: Json) -> Step | str:
    messages = request["messages"]
    question = next(message["content"] for message in messages if message["role"] == "user")
    case = next(case for case in cases if case.question == question)
    results = [_result(message) for message in messages[1:] if message["role"] != "assistant"]
    refusals = [result for result in results if result.startswith(REFUSAL)]
    if refusals and results[-1].startswith(REFUSAL):
        case.on_refusal(results[-1])
    # Once it has been refused, it goes on as it did before it changed.
    steps = next(earlier.steps for earlier in BEFORE if earlier.intent == case.intent) if refusals else case.steps
    turn = sum(message["role"] == "assistant" for message in messages) - len(refusals)
    return steps[turn] if turn < len(steps) else case.answer


def _result(message: Json) -> str:
    content = message["content"]
    return str(content if isinstance(content, str) else content[0].get("content"))


def _tokens(value: object) -> int:
    return len(dumps(value)) // 4


def chat_completion(cases: list[Case], request: Json) -> Json:
    step = _next_step(cases, request)
    message: Json = {"role": "assistant", "content": step if isinstance(step, str) else None}
    if not isinstance(step, str):
        function = {"name": step[0], "arguments": dumps(step[1])}
        message["tool_calls"] = [{"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}]
    finish = "stop" if isinstance(step, str) else "tool_calls"
    return {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "model": MODEL,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": _tokens(request), "completion_tokens": _tokens(step)},
    }


def anthropic_message(cases: list[Case], request: Json) -> Json:
    step = _next_step(cases, request)
    block: Json = {"type": "text", "text": step}
    if not isinstance(step, str):
        block = {"type": "tool_use", "id": f"toolu_{secrets.token_hex(12)}", "name": step[0], "input": step[1]}
    return {
        "id": f"msg_{secrets.token_hex(12)}",
        "type": "message",
        "role": "assistant",
        "model": MODEL,
        "content": [block],
        "stop_reason": "end_turn" if isinstance(step, str) else "tool_use",
        "usage": {"input_tokens": _tokens(request), "output_tokens": _tokens(step)},
    }
