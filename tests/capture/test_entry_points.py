"""Every way to make a model call, on the real SDKs, gives the same span."""

import base64
import inspect
import json
import struct
import zlib

import anthropic
import httpx2
import openai
import pytest

from tests.capture import wire
from tests.capture.wire import BOOK, QUESTION, QUOTE

STRICT = [{"type": "function", "function": tool["function"] | {"strict": True}} for tool in wire.CHAT_TOOLS]
CHAT = {"model": "m", "messages": QUESTION, "tools": STRICT}
RESPONSES = {"model": "m", "input": "Book Focus.", "tools": wire.RESPONSES_TOOLS}
MESSAGES = {"model": "m", "max_tokens": 9, "messages": QUESTION, "tools": wire.MESSAGES_TOOLS}

RESOURCES = {
    "chat.completions": (openai, "OpenAI", CHAT),
    "beta.chat.completions": (openai, "OpenAI", CHAT),
    "responses": (openai, "OpenAI", RESPONSES),
    "beta.responses": (openai, "OpenAI", RESPONSES),
    "messages": (anthropic, "Anthropic", MESSAGES),
    "beta.messages": (anthropic, "Anthropic", MESSAGES),
}
# The method, whether it is asked to stream, and what is called on its result.
WAYS = [
    ("create", False, None),
    ("create", True, None),
    ("parse", False, None),
    ("stream", False, None),
    ("with_raw_response.create", False, "parse"),
    ("with_raw_response.create", True, "parse"),
    ("with_streaming_response.create", False, "parse"),
    ("with_streaming_response.create", False, "iter_bytes"),
    ("with_streaming_response.create", True, "parse"),
    ("with_streaming_response.create", True, "iter_lines"),
]
CASES = [
    (resource, *way)
    for resource in RESOURCES
    for way in WAYS
    if not (resource == "beta.responses" and way[0] in ("parse", "stream"))
]


def find(owner, path):
    for name in path.split("."):
        owner = getattr(owner, name)
    return owner


async def use_up(result, then):
    if inspect.isawaitable(result):
        result = await result
    if "Manager" in type(result).__name__:
        if hasattr(result, "__aenter__"):
            async with result as entered:
                return await use_up(entered, then)
        with result as entered:
            return await use_up(entered, then)
    if then:
        return await use_up(getattr(result, then)(), None)
    return [item async for item in result] if hasattr(result, "__aiter__") else list(result)


def assert_recorded(spans, provider):
    (span,) = spans.of("llm_call")
    assert spans.requests() == [QUOTE, BOOK]
    assert [tool["name"] for tool in json.loads(span.attributes["gen_ai.tool.definitions"])] == list(wire.NAMES)
    expected = {
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": "m",
        "gen_ai.response.model": "m-1",
        "gen_ai.response.id": "r1",
        "gen_ai.usage.input_tokens": 30,
        "gen_ai.usage.cache_read.input_tokens": 20,
        "gen_ai.usage.output_tokens": 7,
        "toolcheck.turn": 1,
    }
    assert {key: span.attributes.get(key) for key in expected} == expected
    assert (span.name, span.status_code) == ("chat m", 0)


@pytest.mark.parametrize("prefix", ["", "Async"])
@pytest.mark.parametrize(("resource", "method", "stream", "then"), CASES)
async def test_each_entry_point(spans, prefix, resource, method, stream, then):
    sdk, name, request = RESOURCES[resource]
    client = wire.client(getattr(sdk, prefix + name), [QUOTE, BOOK])
    assert await use_up(find(client, f"{resource}.{method}")(**request, **({"stream": True} if stream else {})), then)
    assert_recorded(spans, sdk.__name__)


AZURE = {"api_key": "none", "api_version": "2025-01-01", "azure_endpoint": "http://azure.invalid"}
BEDROCK = {"api_key": "none", "aws_region": "us-east-1", "base_url": "http://bedrock.invalid"}
VERTEX = {"access_token": "none", "project_id": "p", "region": "us-east5", "base_url": "http://vertex.invalid"}


def aws_frame(event):
    def header(name, value):
        return bytes([len(name)]) + name + b"\x07" + struct.pack(">H", len(value)) + value

    headers = header(b":event-type", b"chunk") + header(b":message-type", b"event")
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


@pytest.mark.parametrize("prefix", ["", "Async"])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("name", "options", "resource", "provider"),
    [
        ("AzureOpenAI", AZURE, "chat.completions", "azure.ai.openai"),
        ("AnthropicBedrock", BEDROCK, "messages", "aws.bedrock"),
        ("AnthropicBedrock", BEDROCK, "beta.messages", "aws.bedrock"),
        ("AnthropicVertex", VERTEX, "messages", "gcp.vertex_ai"),
        ("AnthropicVertex", VERTEX, "beta.messages", "gcp.vertex_ai"),
    ],
)
async def test_cloud_clients(spans, prefix, stream, name, options, resource, provider):
    sdk, _, request = RESOURCES[resource]
    turn = [QUOTE, BOOK]
    if stream and "Bedrock" in name:
        frames = [half for event in wire.messages_events(turn) for half in wire.halves(aws_frame(event))]
        turn = wire.streamed(frames, **{"content-type": "application/vnd.amazon.eventstream"})
    client = wire.client(getattr(sdk, prefix + name), turn, **options)
    assert await use_up(find(client, resource).create(**request, stream=stream), None)
    assert_recorded(spans, provider)


@pytest.mark.parametrize(
    ("url", "provider"),
    [
        ("https://api.groq.com/openai/v1", "groq"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "gcp.gemini"),
        ("http://localhost:11434/v1", "ollama"),
        ("https://llm.example.org/v1", "llm.example.org"),
        ("http://127.0.0.1:4000", "openai"),
    ],
)
def test_a_compatible_endpoint_is_named_by_its_host(spans, url, provider):
    wire.client(openai.OpenAI, [QUOTE, BOOK], base_url=url).chat.completions.create(**CHAT)
    assert_recorded(spans, provider)


def test_other_requests_are_not_model_calls(spans):
    wire.client(anthropic.Anthropic, {"input_tokens": 3}).messages.count_tokens(model="m", messages=QUESTION)
    wire.client(openai.OpenAI, {"input_tokens": 3}).responses.input_tokens.count(model="m", input="Hi")
    assert spans == []


@pytest.mark.parametrize("resource", ["chat.completions", "messages"])
def test_generators_still_reach_the_model(spans, resource):
    sdk, name, request = RESOURCES[resource]
    client = wire.client(getattr(sdk, name), lambda body: [QUOTE, BOOK][: len(body["tools"]) * len(body["messages"])])
    find(client, resource).create(**request | {key: iter(request[key]) for key in ("messages", "tools")})
    assert_recorded(spans, sdk.__name__)


def test_extra_body_wins(spans):
    wire.client(openai.OpenAI, "Hi").chat.completions.create(**CHAT, extra_body={"model": "other", "tools": []})
    assert spans.values("gen_ai.request.model", "llm_call") == ["other"]
    assert spans.values("gen_ai.tool.definitions", "llm_call") == ["[]"]


def test_a_failed_call_raises_as_before_and_ends_its_run(spans):
    with pytest.raises(openai.RateLimitError):
        wire.client(openai.OpenAI, httpx2.Response(429, json={})).chat.completions.create(**CHAT)
    assert [(span.status_code, span.attributes["error.type"]) for span in spans] == [(2, "RateLimitError")] * 2


@pytest.mark.parametrize(
    ("resource", "choice", "expected"),
    [
        ("chat.completions", "required", "required"),
        ("chat.completions", {"type": "function", "function": {"name": "get_quote"}}, "get_quote"),
        ("responses", {"type": "function", "name": "get_quote"}, "get_quote"),
        ("messages", {"type": "any"}, "required"),
        ("messages", {"type": "tool", "name": "get_quote"}, "get_quote"),
    ],
)
def test_tool_choice(spans, resource, choice, expected):
    sdk, name, request = RESOURCES[resource]
    find(wire.client(getattr(sdk, name), "Hi"), resource).create(**request, tool_choice=choice)
    assert spans.values("toolcheck.tool_choice", "llm_call") == [expected]


def test_fingerprints_follow_changes_made_in_place(spans):
    model = wire.client(openai.OpenAI, lambda body: "Hi")
    tools = json.loads(json.dumps(wire.CHAT_TOOLS))
    system = {"role": "system", "content": "Be brief."}
    for change in (None, tools.reverse, lambda: tools[0]["function"].update(description="New."), None):
        if change:
            change()
        model.chat.completions.create(model="m", messages=[system, *QUESTION], tools=tools)
    system["content"] = "Be kind."
    model.chat.completions.create(model="m", messages=[system, *QUESTION], tools=tools)
    a, b, c, d, e = spans.values("toolcheck.tools.fingerprint", "llm_call")
    assert a == b != c == d == e
    a, b, c, d, e = spans.values("toolcheck.system.fingerprint", "llm_call")
    assert a == b == c == d != e


def test_responses_tools_of_every_kind(spans, landed):
    output = [
        {"type": "mcp_list_tools", "id": "l", "server_label": "crm", "tools": []},
        {"type": "web_search_call", "id": "w", "status": "completed", "action": {"type": "search", "query": "q"}},
        {"type": "mcp_call", "id": "m", "server_label": "crm", "name": "find", "arguments": '{"a":1}', "error": "no"},
        {"type": "mcp_approval_request", "id": "a", "server_label": "crm", "name": "drop", "arguments": "{}"},
        {"type": "custom_tool_call", "id": "i", "call_id": "c", "name": "sql", "input": "SELECT 1"},
        {"type": "function_call", "id": "j", "call_id": "n", "name": "get", "namespace": "shop", "arguments": "{}"},
    ]
    wire.client(openai.OpenAI, wire.responses("") | {"output": output}).responses.create(**RESPONSES)
    assert spans.requests() == [
        ("w", "web_search", {"action": {"type": "search", "query": "q"}}),
        ("m", "find", {"a": 1}),
        ("a", "drop", {}),
        ("c", "sql", {"input": "SELECT 1"}),
        ("n", "shop.get", {}),
    ]
    assert [part["name"] for part in spans.parts() if part.get("paused")] == ["drop"]
    assert landed(spans, "SELECT name, error FROM tool_calls ORDER BY step") == [("web_search", False), ("find", True)]


def test_anthropic_server_tools_and_a_paused_turn_are_one_run(spans, landed):
    content = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": {"type": "web_search_tool_result_error"}},
        {"type": "mcp_tool_use", "id": "m", "name": "find", "server_name": "crm", "input": {}},
        {"type": "mcp_tool_result", "tool_use_id": "m", "is_error": False, "content": []},
    ]
    model = wire.client(
        anthropic.Anthropic, wire.messages("") | {"content": content, "stop_reason": "pause_turn"}, "Hi"
    )
    first = model.beta.messages.create(**MESSAGES)
    model.beta.messages.create(**MESSAGES | {"messages": [*QUESTION, {"role": "assistant", "content": first.content}]})
    assert spans.shapes() == [(2, [])]
    assert landed(spans, "SELECT name, error FROM tool_calls ORDER BY step") == [("web_search", True), ("find", False)]


def test_a_background_response_is_not_taken_for_an_answer(spans, landed):
    queued = wire.responses("") | {"status": "queued", "output": []}
    wire.client(openai.OpenAI, queued).responses.create(**RESPONSES, background=True)
    assert landed(spans, "SELECT complete FROM runs") == [(False,)]
