"""Loops that are paused, steered or summarised are one whole run, or say that they are not."""

import contextvars

import anthropic
import openai
import pytest

import otel_toolcheck as toolcheck
from otel_toolcheck.capture import state
from tests.capture import wire
from tests.capture.wire import BOOK, QUESTION, QUOTE

BOTH = ["get_quote", "book_room"]
COMPACTION = {"type": "compaction", "id": "c1", "encrypted_content": "x"}
TOKEN = {"resumption": {"type": "available", "token": "t1"}}
RESUME = {"resumption": {"type": "enabled", "token": "t1"}}


def answered(response):
    outputs = [{"type": "function_call_output", "call_id": item.call_id, "output": "ok"} for item in response.output]
    return [*response.output, *outputs]


@pytest.mark.parametrize(
    "item",
    [
        {"type": "configuration_update", "reasoning": {"effort": "low"}},
        {"type": "configuration_update", "tools": {"add": wire.RESPONSES_TOOLS[1:]}},
        {"type": "an_item_of_the_future"},
    ],
)
def test_an_item_after_a_result(spans, landed, item):
    model = wire.client(openai.OpenAI, [QUOTE], [BOOK], "Done").responses
    tools = wire.RESPONSES_TOOLS[:1] if "tools" in item else wire.RESPONSES_TOOLS
    history = list(QUESTION)
    for _ in range(2):
        history += [*answered(model.create(model="m", input=history, tools=tools)), item]
    model.create(model="m", input=history, tools=tools)
    assert landed(spans) == [(True, 3, BOTH, BOTH)]
    assert spans.values("toolcheck.tools.fingerprint", "llm_call").count(None) == (2 if "tools" in item else 0)


@pytest.mark.parametrize("after", [{"input": [COMPACTION]}, {"input": [], "previous_response_id": "r1"}])
def test_a_compaction_trigger(spans, landed, after):
    model = wire.client(openai.OpenAI, [QUOTE], wire.responses("") | {"output": [COMPACTION]}, [BOOK], "Done").responses
    request = {"model": "m", "tools": wire.RESPONSES_TOOLS}
    history = [*QUESTION, *answered(model.create(**request, input=QUESTION))]
    model.create(**request, input=[*history, {"type": "compaction_trigger"}])
    model.create(**request, input=[COMPACTION, *answered(model.create(**request, **after))])
    assert landed(spans) == [(True, 4, BOTH, BOTH)]


def said(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def results(*calls):
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call[0]} for call in calls]}


@pytest.mark.parametrize("reason", ["max_tokens", "server_timeout"])
@pytest.mark.parametrize("before_the_pause", ["Let me", [BOOK], None], ids=["text", "a request", "nothing"])
def test_anthropics_resumption(spans, landed, reason, before_the_pause):
    paused = wire.messages(before_the_pause or "") | {"stop_reason": reason, "stop_details": TOKEN}
    paused["content"] *= bool(before_the_pause)
    again = ("call_3", *QUOTE[1:])
    model = wire.client(anthropic.Anthropic, [QUOTE], paused, [again], "Done").messages

    def ask(history, **more):
        reply = model.create(model="m", max_tokens=9, tools=wire.MESSAGES_TOOLS, messages=history, extra_body=more)
        return reply.content

    history = [*QUESTION, said(*ask(QUESTION)), results(QUOTE)]
    start = ask(history)
    rest = ask([*history, said(*start)] if start else history, **RESUME)
    calls = [BOOK, again] if before_the_pause == [BOOK] else [again]
    ask([*history, said(*start, *rest), results(*calls)])
    names = [call[1] for call in [QUOTE, *calls]]
    assert landed(spans) == [(True, 4, names, names)]


def test_a_streamed_pause_and_a_resumption_from_elsewhere(spans, landed):
    events = wire.messages_events("Let me")
    events[-2]["delta"] = {"stop_reason": "max_tokens", "stop_details": TOKEN}
    model = wire.client(anthropic.Anthropic, wire.streamed(events), "Done", "Done").messages
    list(model.create(model="m", max_tokens=9, messages=QUESTION, stream=True))
    for _ in range(2):
        history = [*QUESTION, said({"type": "text", "text": "Let me"})]
        model.create(model="m", max_tokens=9, messages=history, extra_body=RESUME)
    assert landed(spans, "SELECT complete, llm_calls FROM runs ORDER BY start_time") == [(True, 2), (False, 1)]


def summarised():
    next(wire.steps(wire.client(openai.OpenAI, [QUOTE])))
    wire.loop(wire.client(openai.OpenAI, [BOOK], "Done"), "Summary: Focus was quoted at 50. Go on.")


def test_a_history_replaced_by_its_summary_gives_no_run_that_looks_whole(spans, landed):
    contextvars.Context().run(lambda: (summarised(), wire.loop(wire.client(openai.OpenAI, "Hello"), "Hi")))
    state.session.close_runs()
    assert [run[:2] for run in landed(spans)] == [(False, 1), (False, 2), (True, 1)]


def test_run_keeps_a_summarised_loop_together(spans, landed):
    with toolcheck.run("desk"):
        summarised()
    assert [run[1:3] for run in landed(spans)] == [(3, BOTH)]


def test_a_loop_that_starts_over_is_whole(spans, landed):
    next(wire.steps(wire.client(openai.OpenAI, [QUOTE])))
    wire.loop(wire.client(openai.OpenAI, [QUOTE], "Done"))
    assert landed(spans, "SELECT llm_calls FROM runs WHERE complete") == [(2,)]
