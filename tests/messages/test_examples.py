"""One set of messages, read both by capture (capture/apis/) and from spans and transcripts (messages/reading.py)."""

import json
import subprocess
import sys
from typing import Any, NamedTuple

import pytest

from otel_toolcheck.capture.apis.chat import Chat
from otel_toolcheck.capture.apis.messages import Messages
from otel_toolcheck.capture.apis.responses import Responses
from otel_toolcheck.messages.reading import arguments_of, read_message
from otel_toolcheck.messages.types import RequestPart, ResultPart

CHAT, RESPONSES, ANTHROPIC = Chat(), Responses(), Messages()
ARGS = {"city": "Oslo"}
TEXT = json.dumps(ARGS)
ASKED = RequestPart("c1", "weather", ARGS)
ON_SERVER = RequestPart("c1", "weather", ARGS, on_server=True)
ANSWERED = ResultPart("c1", None, "rain")


class Example(NamedTuple):
    api: Any  # None where capture has no reader
    message: dict
    author: str  # "result" for a message that returns results, else its role
    parts: tuple = ()


def said(role, *content):
    return {"role": role, "content": list(content)}


def chat_call(call_id, arguments):
    return {"id": call_id, "type": "function", "function": {"name": "weather", "arguments": arguments}}


def chat_reply(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def block(kind):
    return {"type": kind, "id": "c1", "name": "weather", "input": ARGS}


def item(kind, **ids):
    return {"type": kind, "name": "weather", "arguments": TEXT, **ids}


def tool_result(**more):
    return {"type": "tool_result", "tool_use_id": "c1", "content": "rain", **more}


# fmt: off
EXAMPLES = {
    "chat question": Example(CHAT, {"role": "user", "content": "Hi"}, "user"),
    "chat developer": Example(CHAT, {"role": "developer", "content": "Be brief"}, "system"),
    "chat answer": Example(CHAT, {"role": "assistant", "content": "Rain"}, "assistant"),
    "chat parallel calls": Example(CHAT, chat_reply(chat_call("c1", TEXT), chat_call("c2", "")), "assistant",
        (ASKED, RequestPart("c2", "weather", {}))),
    "chat invalid arguments": Example(CHAT, chat_reply(chat_call("c1", '{"ci')), "assistant",
        (RequestPart("c1", "weather", '{"ci'),)),
    "chat legacy call": Example(CHAT, {"role": "assistant", "function_call": {"name": "weather", "arguments": TEXT}},
        "assistant", (RequestPart(None, "weather", ARGS),)),
    "chat result": Example(CHAT, {"role": "tool", "tool_call_id": "c1", "content": "rain"}, "result", (ANSWERED,)),
    "chat legacy result": Example(CHAT, {"role": "function", "name": "weather", "content": "rain"}, "result",
        (ResultPart(None, "weather", "rain"),)),
    "responses question": Example(RESPONSES, said("user", {"type": "input_text", "text": "Hi"}), "user"),
    "responses reasoning": Example(RESPONSES, {"type": "reasoning", "summary": []}, "assistant"),
    "responses call": Example(RESPONSES, item("function_call", id="fc", call_id="c1"), "assistant", (ASKED,)),
    "responses namespace": Example(RESPONSES, item("function_call", call_id="c1", namespace="met"), "assistant",
        (RequestPart("c1", "met.weather", ARGS),)),
    "responses MCP call": Example(RESPONSES, item("mcp_call", id="c1"), "assistant", (ON_SERVER,)),
    "responses approval": Example(RESPONSES, item("mcp_approval_request", id="c1"), "assistant",
        (RequestPart("c1", "weather", ARGS, paused=True),)),
    "responses result": Example(RESPONSES, {"type": "function_call_output", "call_id": "c1", "output": "rain"},
        "result", (ANSWERED,)),
    "anthropic question": Example(ANTHROPIC, said("user", {"type": "text", "text": "Hi"}), "user"),
    "anthropic call": Example(ANTHROPIC, said("assistant", {"type": "thinking"}, block("tool_use")), "assistant",
        (ASKED,)),
    "anthropic server tool": Example(ANTHROPIC, said("assistant", block("server_tool_use")), "assistant", (ON_SERVER,)),
    "anthropic MCP call": Example(ANTHROPIC, said("assistant", block("mcp_tool_use")), "assistant", (ON_SERVER,)),
    "anthropic result and remark": Example(ANTHROPIC, said("user", tool_result(), {"type": "text", "text": "Go on"}),
        "result", (ANSWERED,)),
    "anthropic error": Example(ANTHROPIC, said("user", tool_result(is_error=True)), "result",
        (ResultPart("c1", None, "rain", True),)),
    "gemini call": Example(None, {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": ARGS}}]},
        "assistant", (RequestPart(None, "weather", ARGS),)),
    "gemini result": Example(None,
        {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": {"sky": "rain"}}}]},
        "result", (ResultPart(None, "weather", {"sky": "rain"}),)),
    "bedrock call": Example(None, said("assistant", {"toolUse": {"toolUseId": "c1", "name": "weather", "input": ARGS}}),
        "assistant", (ASKED,)),
    "bedrock error": Example(None,
        said("user", {"toolResult": {"toolUseId": "c1", "content": [{"text": "no"}], "status": "error"}}),
        "result", (ResultPart("c1", None, [{"text": "no"}], True),)),
}
# fmt: on


def parsed(request):
    return RequestPart(
        request.id, request.name, json.loads(arguments_of(request)[0]), request.on_server, request.paused
    )


@pytest.mark.parametrize("name", EXAMPLES)
def test_read_from_a_span_or_a_transcript(name):
    _, raw, author, parts = EXAMPLES[name]
    message = read_message(raw)
    assert ("result" if message.results else message.role) == author
    assert (*map(parsed, message.requests), *message.results) == parts


@pytest.mark.parametrize("name", [name for name, example in EXAMPLES.items() if example.api])
def test_read_by_capture(name):
    api, raw, author, parts = EXAMPLES[name]
    assert api.side(raw) == author
    assert tuple(api.results(raw) if author == "result" else map(parsed, api.requests(raw))) == parts


@pytest.mark.parametrize(
    ("raw", "captured", "read"),
    [
        (
            {"type": "custom_tool_call", "name": "sql", "input": "SELECT"},
            ("sql", {"input": "SELECT"}),
            ("sql", "SELECT"),
        ),
        ({"type": "web_search_call", "action": ARGS}, ("web_search", {"action": ARGS}), ("web_search", ARGS)),
    ],
    ids=["custom tool", "built-in tool"],
)
def test_where_the_two_differ(raw, captured, read):
    """Stored runs and users' contracts depend on both readings, so neither may change unnoticed."""
    found = map(parsed, [*RESPONSES.requests(raw), *read_message(raw).requests])
    assert [(request.name, request.arguments) for request in found] == [captured, read]


def test_reading_a_history_loads_no_duckdb_and_no_provider_sdk():
    code = "import sys, otel_toolcheck.messages.histories; print({'duckdb', 'openai', 'anthropic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
