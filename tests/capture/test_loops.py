"""A hand-written loop, with no enclosing span, is one run for each question."""

import asyncio
import contextvars
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import openai
import pytest
from opentelemetry.sdk.trace import TracerProvider

import otel_toolcheck as toolcheck
from otel_toolcheck.capture import runs, state
from otel_toolcheck.capture.api import recording
from tests.capture import wire
from tests.capture.conftest import Spans
from tests.capture.wire import BOOK, QUESTION, QUOTE

BOTH = ["get_quote", "book_room"]
DECORATED = toolcheck.tool(wire.FUNCTIONS)


def booking_model(kind=openai.OpenAI):
    return wire.client(kind, wire.by_turn([QUOTE], [BOOK], "Done"))


def test_each_question_is_one_run(spans, landed):
    wire.loop(booking_model())
    wire.loop(booking_model(), functions=DECORATED)
    assert landed(spans) == [(True, 3, BOTH, BOTH)] * 2
    assert spans.values("gen_ai.tool.call.id") == ["call_1", "call_2"]
    assert spans.parts("input", 1) == [{"type": "tool_call_response", "id": "call_1", "name": "get_quote"}]


def test_a_chat_that_replays_its_history_starts_a_new_run(spans):
    model = wire.client(openai.OpenAI, [QUOTE], "Done", "Bye").chat.completions
    history = list(QUESTION)
    message = model.create(model="m", messages=history).choices[0].message
    history += [message, *wire.run_tools(message)]
    history += [model.create(model="m", messages=history).choices[0].message, {"role": "user", "content": "Thanks"}]
    model.create(model="m", messages=history)
    assert spans.shapes() == [(2, []), (1, [])]
    assert spans.values("toolcheck.earlier_turns", "llm_call") == [0, None, 1]


def echoing_model(kind):
    """Every call has the same id, and asks for the room that the question names."""

    def respond(body):
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        return "Done" if turn == 2 else [("call_0", BOTH[turn], {"room": body["messages"][0]["content"]})]

    return wire.client(kind, respond)


def assert_kept_apart(spans, landed, count, inferred):
    rooms = (
        "SELECT list(DISTINCT args->>'room'), count(*), bool_or(inferred) FROM tool_calls GROUP BY run_id ORDER BY 1"
    )
    assert landed(spans, rooms) == [([room], 2, inferred) for room in sorted(map(str, range(count)))]
    assert spans.shapes() == [(3, [] if inferred else BOTH)] * count


def test_loops_on_threads(spans, landed):
    model, barrier = echoing_model(openai.OpenAI), threading.Barrier(8)

    def work(room):
        for _ in wire.steps(model, str(room), DECORATED):
            barrier.wait(30)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(16)))
    assert_kept_apart(spans, landed, 16, inferred=False)


async def test_loops_on_tasks(spans, landed):
    model = echoing_model(openai.AsyncOpenAI)

    async def work(room):
        history = [{"role": "user", "content": str(room)}]
        while True:
            # A task of its own, whose context is lost to the loop.
            reply = await asyncio.create_task(model.chat.completions.create(model="m", messages=history))
            if not (message := reply.choices[0].message).tool_calls:
                return
            history += [message, *wire.run_tools(message, DECORATED)]

    await asyncio.gather(*map(work, range(40)))
    assert_kept_apart(spans, landed, 40, inferred=False)


def test_loops_that_take_turns_on_one_thread(spans, landed):
    model = echoing_model(openai.OpenAI)
    list(itertools.zip_longest(*(wire.steps(model, str(room), DECORATED) for room in range(40))))
    assert_kept_apart(spans, landed, 40, inferred=False)


def test_identical_loops_with_no_context_stay_whole(spans, landed):
    loops = [wire.steps(booking_model(), functions=DECORATED) for _ in range(3)]
    for _ in range(4):
        for steps in loops:
            contextvars.Context().run(next, steps, None)
    assert landed(spans) == [(True, 3, BOTH, BOTH)] * 3


def test_a_reused_id_does_not_continue_another_question(spans):
    model = wire.client(openai.OpenAI, [QUOTE], "Done").chat.completions
    model.create(model="m", messages=QUESTION)
    other = wire.chat([("call_1", "get_quote", {"room": "Studio"})])["choices"][0]["message"]
    answer = {"role": "tool", "tool_call_id": "call_1", "content": "5"}
    model.create(model="m", messages=[{"role": "user", "content": "Studio?"}, other, answer])
    assert len({span.trace_id for span in spans.of("llm_call")}) == 2


def test_two_of_the_applications_traces_are_never_joined(spans, landed):
    tracer, steps = TracerProvider().get_tracer("app"), wire.steps(wire.client(openai.OpenAI, [QUOTE], "Done"))
    traces = []
    for _ in range(2):
        with tracer.start_as_current_span("request") as request:
            next(steps)
            traces.append(f"{request.get_span_context().trace_id:032x}")
    assert [span.trace_id for span in spans.of("llm_call")] == traces
    assert landed(spans, "SELECT complete FROM runs") == [(False,), (False,)]


def test_a_retried_call_stays_in_its_run(spans, landed):
    model = wire.client(openai.OpenAI, [QUOTE], httpx2.Response(500, json={}), "Done").chat.completions
    message = model.create(model="m", messages=QUESTION, tools=wire.CHAT_TOOLS).choices[0].message
    history = [*QUESTION, message, *wire.run_tools(message)]
    with pytest.raises(openai.InternalServerError):
        model.create(model="m", messages=history)
    model.create(model="m", messages=history)
    assert landed(spans, "SELECT complete, llm_calls, executed FROM runs") == [(True, 3, ["get_quote"])]


def test_responses_with_each_result_after_its_request(spans, landed):
    model = wire.client(openai.OpenAI, [QUOTE, BOOK], "Done").responses
    history = list(QUESTION)
    for item in model.create(model="m", input=history, tools=wire.RESPONSES_TOOLS).output:
        history += [item, {"type": "function_call_output", "call_id": item.call_id, "output": "ok"}]
    model.create(model="m", input=history, tools=wire.RESPONSES_TOOLS)
    assert landed(spans) == [(True, 2, BOTH, BOTH)]


def test_history_on_the_server(spans, landed):
    model = wire.client(openai.OpenAI, [QUOTE], "Done").responses
    first = model.create(model="m", input="Book Focus.", tools=wire.RESPONSES_TOOLS)
    answer = {"type": "function_call_output", "call_id": "call_1", "output": "ok"}
    model.create(model="m", input=[answer], previous_response_id=first.id)
    assert landed(spans) == [(True, 2, ["get_quote"], ["get_quote"])]


def test_a_failed_first_call_is_not_judged_as_a_run_that_used_no_tool(spans, landed):
    with pytest.raises(openai.BadRequestError):
        wire.loop(wire.client(openai.OpenAI, httpx2.Response(400, json={})))
    wire.loop(booking_model())
    assert [run[0] for run in landed(spans)] == [False, True]


def test_a_loop_that_died_does_not_take_the_next_tool_call_on_its_thread(landed):
    found = []
    with recording(found.extend):
        with pytest.raises(openai.BadRequestError):
            wire.loop(wire.client(openai.OpenAI, [QUOTE], httpx2.Response(400, json={})), functions=DECORATED)
        toolcheck.tool(lambda: None, name="unrelated")()
    assert [run[3] for run in landed(found)] == [["get_quote"], ["unrelated"]]


def test_anthropic_results_say_which_failed(spans, landed):
    model = wire.client(anthropic.Anthropic, [QUOTE, BOOK], "Done").messages
    request = {"model": "m", "max_tokens": 9, "tools": wire.MESSAGES_TOOLS}
    content = model.create(**request, messages=QUESTION).content
    results = [{"type": "tool_result", "tool_use_id": use.id, "is_error": use.name == "book_room"} for use in content]
    history = [*QUESTION, {"role": "assistant", "content": content}, {"role": "user", "content": results}]
    model.create(**request, messages=history)
    assert landed(spans, "SELECT name, error FROM tool_calls ORDER BY step") == [
        ("get_quote", False),
        ("book_room", True),
    ]


@pytest.mark.parametrize("style", ["legacy", "empty id", "invented id"])
def test_requests_without_ids(spans, landed, style):
    function = {"name": "get_quote", "arguments": json.dumps(QUOTE[2])}
    reply = wire.chat([("", *QUOTE[1:])])
    id = "mine" if style == "invented id" else ""
    echo, answer = wire.chat([(id, *QUOTE[1:])])["choices"][0]["message"], {"role": "tool", "tool_call_id": id}
    if style == "legacy":
        echo = reply["choices"][0]["message"] = {"role": "assistant", "function_call": function}
        answer = {"role": "function", "name": "get_quote"}
    model = wire.client(openai.OpenAI, reply, "Done").chat.completions
    model.create(model="m", messages=QUESTION, tools=wire.CHAT_TOOLS)
    model.create(model="m", messages=[*QUESTION, echo, answer | {"content": "5"}], tools=wire.CHAT_TOOLS)
    assert landed(spans) == [(True, 2, ["get_quote"], ["get_quote"])]


def test_runs_that_never_go_on_are_evicted_as_abandoned(spans, monkeypatch):
    monkeypatch.setattr(runs, "MAX_WAITING_RUNS", 3)
    model = booking_model()
    for _ in range(10):
        next(wire.steps(model))
    assert spans.values("toolcheck.abandoned", "run") == [True] * 7
    assert len(state.session.runs.named("get_quote")) == 3
    monkeypatch.setattr(runs, "MAX_IDLE_SECONDS", -1)
    state.session.sweep()
    assert spans.values("toolcheck.abandoned", "run") == [True] * 10
    assert state.session.runs.named("get_quote") == []


def test_a_lost_span_leaves_the_run_incomplete(spans, landed):
    wire.loop(booking_model(), functions=DECORATED)
    for lost in (1, 2, len(spans) - 1):
        assert landed(spans[:lost] + spans[lost + 1 :], "SELECT complete FROM runs") == [(False,)]


def test_the_environment_labels_runs(monkeypatch, landed):
    for name, value in {"INTENT": "book", "INPUT": "Book it", "CONVERSATION_ID": "c1"}.items():
        monkeypatch.setenv(f"TOOLCHECK_{name}", value)
    spans = Spans()
    with recording(spans.extend, capture="names"):
        wire.loop(booking_model())
    assert landed(spans, "SELECT intent, input, conversation_id FROM runs") == [("book", "Book it", "c1")]
