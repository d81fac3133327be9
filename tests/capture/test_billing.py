"""What else a call's price depends on is recorded, streamed or not."""

import json

import anthropic
import openai
import pytest

from tests.capture import wire

ASKED = [{"role": "user", "content": "hi"}]
BILLED = "SELECT billing, runs.input_tokens FROM llm_calls JOIN runs USING (run_id)"


def billed(kind, call, whole, events, stream, spans, landed):
    reply = call(wire.client(kind, wire.streamed(events) if stream else whole), model="m", stream=stream)
    list(reply)
    [(billing, tokens)] = landed(spans, BILLED)
    return json.loads(billing), tokens


@pytest.mark.parametrize("stream", [False, True])
def test_chat(stream, spans, landed):
    tier = {"service_tier": "priority"}
    events = [event | tier for event in wire.chat_events("ok")[:-1]]

    def call(client, **options):
        return client.chat.completions.create(messages=ASKED, **options)

    assert billed(openai.OpenAI, call, wire.chat("ok") | tier, events, stream, spans, landed) == (tier, 30)


@pytest.mark.parametrize("stream", [False, True])
def test_responses(stream, spans, landed):
    whole = wire.responses("ok") | {"service_tier": "flex"}
    whole["output"][:0] = [
        {"type": "web_search_call", "id": kind, "status": "completed", "action": {"type": kind}}
        for kind in ("search", "open_page")
    ]
    events = [{"type": "response.completed", "response": whole}]

    def call(client, **options):
        return client.responses.create(input="hi", **options)

    expected = {"service_tier": "flex", "web_searches": 1}
    assert billed(openai.OpenAI, call, whole, events, stream, spans, landed) == (expected, 30)


@pytest.mark.parametrize("stream", [False, True])
def test_messages(stream, spans, landed):
    whole, events = wire.messages("ok"), wire.messages_events("ok")
    advisor = {"model": "wise", "input_tokens": 500, "output_tokens": 9}
    for usage in (whole["usage"], events[-2]["usage"]):
        usage["speed"], usage["service_tier"] = "fast", "standard"
        usage["cache_creation"] = {"ephemeral_1h_input_tokens": 4}
        usage["server_tool_use"] = {"web_search_requests": 2}
        usage["iterations"] = [{"type": "message", "input_tokens": 10}, {"type": "advisor_message", **advisor}]

    def call(client, **options):
        return client.beta.messages.create(messages=ASKED, max_tokens=9, **options)

    billing, tokens = billed(anthropic.Anthropic, call, whole, events, stream, spans, landed)
    assert advisor.items() <= billing.pop("advisors")[0].items()
    assert (billing, tokens) == ({"speed": "fast", "cache_write_1h_tokens": 4, "web_searches": 2}, 530)
