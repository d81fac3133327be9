"""The room-booking agent: four tools, and an ordinary tool loop for each provider's API."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from otel_toolcheck.capture.api import tool
from otel_toolcheck.demo.script import MODEL, Json
from otel_toolcheck.guard.api import Refused

Send = Callable[[Json], Json]

_SYSTEM = "You book meeting rooms. Always quote a price before you book."
_HOURLY_RATES = {"Focus": 25, "Studio": 40, "Boardroom": 80}
_SHARE_PAID = {"basic": 1.0, "pro": 0.8}


@tool
def list_rooms() -> list[str]:
    """List the rooms."""
    return list(_HOURLY_RATES)


@tool
def get_quote(room: str, tier: str, hours: int) -> Json:
    """Price a room for a member's tier."""
    return {"price": _HOURLY_RATES[room] * hours * _SHARE_PAID[tier]}


@tool
def book_room(room: str, hours: int) -> Json:
    """Book a room."""
    return {"booking": "B-1043", "room": room, "hours": hours}


@tool
def cancel_booking(booking: str) -> Json:
    """Cancel a booking."""
    return {"cancelled": booking}


TOOLS: dict[str, Callable[..., Any]] = {
    "list_rooms": list_rooms,
    "get_quote": get_quote,
    "book_room": book_room,
    "cancel_booking": cancel_booking,
}


def _definitions(schema_key: str) -> list[Json]:
    definitions = []
    for name, function in TOOLS.items():
        parameters = inspect.signature(function).parameters
        types = {key: {"type": "integer" if p.annotation is int else "string"} for key, p in parameters.items()}
        schema = {"type": "object", "properties": types, "required": list(parameters)}
        definitions.append({"name": name, "description": function.__doc__, schema_key: schema})
    return definitions


def _run_tool(name: str, arguments: Json) -> str:
    try:
        return json.dumps(TOOLS[name](**arguments))
    except Refused as refusal:
        return str(refusal)


def ask_openai(send: Send, question: str) -> str:
    tools = [{"type": "function", "function": definition} for definition in _definitions("parameters")]
    messages: list[Json] = [{"role": "system", "content": _SYSTEM}, {"role": "user", "content": question}]
    while True:
        reply = send({"model": MODEL, "messages": messages, "tools": tools})["choices"][0]["message"]
        if not reply.get("tool_calls"):
            return str(reply["content"])
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = _run_tool(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def ask_anthropic(send: Send, question: str) -> str:
    request = {"model": MODEL, "max_tokens": 1024, "system": _SYSTEM, "tools": _definitions("input_schema")}
    messages: list[Json] = [{"role": "user", "content": question}]
    while True:
        blocks = send({**request, "messages": messages})["content"]
        results = [
            {"type": "tool_result", "tool_use_id": use["id"], "content": _run_tool(use["name"], use["input"])}
            for use in blocks
            if use["type"] == "tool_use"
        ]
        if not results:
            return str(blocks[0]["text"])
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
