import asyncio
import gc
import gzip
import json

import anthropic
import httpx2
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import otel_toolcheck as toolcheck
from otel_toolcheck.capture.api import recording
from tests.capture import wire
from tests.capture.conftest import Spans
from tests.capture.wire import BOOK, QUESTION, QUOTE, chunk

CHAT = {"model": "m", "messages": QUESTION, "tools": wire.CHAT_TOOLS, "stream": True}
MESSAGES = {"model": "m", "max_tokens": 9, "messages": QUESTION, "stream": True}


def fragment(id=None, name=None, arguments=None, index=0):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


A, B = '{"a":1}', '{"b":2}'
FRAGMENTS = {
    "the index never advances": (
        [fragment("1", "f", A), fragment("2", "g", '{"b"'), fragment(arguments=":2}")],
        [("1", "f", {"a": 1}), ("2", "g", {"b": 2})],
    ),
    "no ids, and the same call twice": (
        [fragment("", "f", A), fragment("", "f", A)],
        [(None, "f", {"a": 1}), (None, "f", {"a": 1})],
    ),
    "no ids, and each name before its arguments": (
        [fragment(name="f"), fragment(arguments=A), fragment(name="f"), fragment(arguments=B)],
        [(None, "f", {"a": 1}), (None, "f", {"b": 2})],
    ),
    "no ids, and the first takes no arguments": (
        [fragment(name="first", arguments="{}"), fragment(name="second", arguments=B)],
        [(None, "first", {}), (None, "second", {"b": 2})],
    ),
    "parallel and interleaved": (
        [fragment("1", "f"), fragment("2", "g", index=1), fragment(arguments=A), fragment(arguments=B, index=1)],
        [("1", "f", {"a": 1}), ("2", "g", {"b": 2})],
    ),
    "no index": (
        [fragment("1", "f", '{"a"', None), fragment(arguments=":1}", index=None), fragment("2", "f", B, None)],
        [("1", "f", {"a": 1}), ("2", "f", {"b": 2})],
    ),
    "the id and name on every fragment": (
        [fragment("1", "f", ""), fragment("1", "f", '{"a":'), fragment("1", "f", A), fragment("1", "f", "}")],
        [("1", "f", {"a": {"a": 1}})],
    ),
    "the id and name again at the end": ([fragment("1", "f", A), fragment("1", "f", "")], [("1", "f", {"a": 1})]),
    "one id for two calls": (
        [fragment("1", "f", A), fragment("1", "f", B, index=1)],
        [("1", "f", {"a": 1}), ("1", "f", {"b": 2})],
    ),
    "ids alone tell them apart": (
        [
            fragment("1", "f", '{"a"'),
            fragment("2", "g", '{"b"'),
            fragment("1", None, ":1}"),
            fragment("2", None, ":2}"),
        ],
        [("1", "f", {"a": 1}), ("2", "g", {"b": 2})],
    ),
    "a name in pieces": ([fragment("1", "get_"), fragment(name="quote", arguments=A)], [("1", "get_quote", {"a": 1})]),
    "no arguments": ([fragment("1", "f", "")], [("1", "f", {})]),
    "arguments that are not JSON": ([fragment("1", "f", '{"a":')], [("1", "f", '{"a":')]),
    "half a surrogate pair": ([fragment("1", "f", '{"a":"\ud83d"}')], [("1", "f", {"a": "\ufffd"})]),
    "a custom tool": (
        [{"index": 0, "id": "1", "custom": {"name": "sql", "input": "SEL"}}, {"index": 0, "custom": {"input": "ECT"}}],
        [("1", "sql", {"input": "SELECT"})],
    ),
}


@pytest.mark.parametrize("case", FRAGMENTS)
def test_chat_fragments(spans, case):
    fragments, expected = FRAGMENTS[case]
    body = wire.streamed([*(chunk({"tool_calls": [piece]}) for piece in fragments), chunk({}, "tool_calls"), "[DONE]"])
    list(wire.client(openai.OpenAI, body).chat.completions.create(**CHAT))
    assert spans.requests() == expected


@pytest.mark.parametrize("nothing", [None, [], {}, ""])
def test_any_empty_value_in_a_chunk_is_nothing(spans, nothing):
    first = chunk({"tool_calls": [fragment("1", "f", A) | {"custom": nothing}]})
    idle = [chunk(nothing), chunk({"tool_calls": nothing, "function_call": nothing}), chunk({}) | {"choices": nothing}]
    body = wire.streamed([first, *idle, chunk({}, "tool_calls"), "[DONE]"])
    list(wire.client(openai.OpenAI, body).chat.completions.create(**CHAT))
    assert spans.requests() == [("1", "f", {"a": 1})]


def test_anthropic_withdraws_a_call_and_reuses_its_index(spans):
    events = wire.messages_events([BOOK])
    withdrawn = wire.messages_events([QUOTE])[1:3]
    stop = {"type": "content_block_stop", "index": 0, "incomplete": True}
    body = wire.streamed([events[0], *withdrawn, stop, *events[1:]])
    list(wire.client(anthropic.Anthropic, body).beta.messages.create(**MESSAGES))
    assert spans.requests() == [BOOK]


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, deadline=None)
@given(size=st.integers(200, 50_000), newline=st.sampled_from([b"\n", b"\r\n", b"\r"]), zipped=st.booleans())
def test_however_the_bytes_are_cut(size, newline, zipped):
    events = wire.chat_events([QUOTE, BOOK])
    padding = [chunk({"content": "é" * 2000})] * 4
    body = b": comment\n\n" + b"".join(map(wire.sse, [*events[:2], *padding, *events[2:]]))
    body = body.replace(b"\n", newline)
    body = gzip.compress(body, compresslevel=0) if zipped else body
    pieces = [body[start : start + size] for start in range(0, len(body), size)]
    response = wire.streamed(pieces, **({"content-encoding": "gzip"} if zipped else {}))
    spans = Spans()
    with recording(spans.extend):
        assert len(list(wire.client(openai.OpenAI, response).chat.completions.create(**CHAT))) == len(events) + 3
    assert spans.requests() == [QUOTE, BOOK]
    assert spans.parts()[0]["content"] == "é" * 8000


def test_a_stream_keeps_its_type_and_its_span_lasts_until_it_is_read(spans):
    stream = wire.client(openai.OpenAI, "Hi").chat.completions.create(**CHAT)
    assert type(stream) is openai.Stream
    assert spans == []
    list(stream)
    stream.close()
    assert spans.shapes() == [(1, [])]
    assert spans.values("toolcheck.abandoned", "run") == [None]


@pytest.mark.parametrize("ending", ["closed", "dropped", "never read", "helper left"])
def test_a_stream_given_up_ends_once_and_leaves_its_run_unjudged(spans, landed, ending):
    completions = wire.client(openai.OpenAI, [QUOTE, BOOK]).chat.completions
    with toolcheck.run("desk"):
        if ending == "helper left":
            with completions.stream(model="m", messages=QUESTION) as stream:
                next(stream)
        else:
            stream = completions.create(**CHAT)
            if ending != "never read":
                next(stream), next(stream)
            if ending == "closed":
                stream.close()
                assert spans.requests() == [("call_1", "get_quote", None)]
        del stream
        gc.collect()
    assert spans.shapes() == [(1, [])]
    assert landed(spans, "SELECT complete FROM runs") == [(False,)]


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
@pytest.mark.parametrize("ending", ["cancelled", "closed by another task"])
async def test_a_waiting_reader(spans, sdk, ending):
    gate = asyncio.Event()
    if sdk == "openai":
        body = wire.streamed([wire.chat_events("Hi")[0], gate])
        stream = await wire.client(openai.AsyncOpenAI, body).chat.completions.create(**CHAT)
    else:
        body = wire.streamed([wire.messages_events("Hi")[0], gate])
        stream = await wire.client(anthropic.AsyncAnthropic, body).messages.create(**MESSAGES)
    await anext(stream)
    reader = asyncio.ensure_future(anext(stream, None))
    await asyncio.sleep(0)
    if ending == "cancelled":
        reader.cancel()
        with pytest.raises(asyncio.CancelledError):
            await reader
    else:
        await stream.close()
        assert len(spans.of("llm_call")) == 1
        gate.set()
        await asyncio.gather(reader, return_exceptions=True)
    await stream.close()
    assert spans.shapes() == [(1, [])]
    assert spans.values("error.type", "llm_call") == ["CancelledError" if ending == "cancelled" else None]
    assert spans.values("toolcheck.abandoned", "run") == [True]


def test_a_broken_connection_raises_as_before(spans):
    body = wire.streamed([*wire.chat_events([QUOTE])[:2], httpx2.ReadError("reset")])
    with pytest.raises(openai.APIConnectionError):
        list(wire.client(openai.OpenAI, body).chat.completions.create(**CHAT))
    assert spans.values("error.type", "llm_call") == ["ReadError"]
    assert spans.requests() == []


def test_an_error_event_fails_the_span(spans):
    body = wire.streamed([wire.messages_events("Hi")[0], {"type": "error", "error": {"type": "overloaded_error"}}])
    with pytest.raises(anthropic.APIStatusError):
        list(wire.client(anthropic.Anthropic, body).messages.create(**MESSAGES))
    assert spans.values("error.type", "llm_call") == ["overloaded_error"]


def test_a_loop_that_stops_reading_at_the_finish_reason_is_one_run(spans):
    completions = wire.client(openai.OpenAI, [QUOTE], "Done").chat.completions
    first = completions.create(**CHAT)
    while not next(first).choices[0].finish_reason:
        pass
    result = toolcheck.tool(wire.get_quote)(**QUOTE[2])
    answer = {"role": "tool", "tool_call_id": "call_1", "content": json.dumps(result)}
    history = [*QUESTION, wire.chat([QUOTE])["choices"][0]["message"], answer]
    list(completions.create(**CHAT | {"messages": history}))
    assert spans.shapes() == [(2, ["get_quote"])]
    assert spans.values("gen_ai.tool.call.id") == ["call_1"]


def test_a_run_lasts_as_long_as_a_stream_that_it_returned(spans):
    with toolcheck.run("desk"):
        stream = wire.client(openai.OpenAI, "Hi").chat.completions.create(**CHAT)
    assert spans == []
    list(stream)
    assert [span.name for span in spans] == ["chat m", "invoke_agent desk"]
