"""A model call records what is new to its run, and the store makes the same of that as of everything repeated."""

import json

import anthropic
import openai
import pytest

import otel_toolcheck as toolcheck
from otel_toolcheck.capture.api import recording
from otel_toolcheck.capture.recorded import NewMessages, Recorded
from tests.capture import wire
from tests.capture.conftest import Spans

TABLES = {
    "runs": "complete, incomplete_reason, requested, executed, llm_calls, input, output, earlier_turns, calls_recorded",
    "llm_calls": "turn, requests, output, tool_set_id, system_fingerprint",
    "tool_requests": "step, turn, name, call_id, args, outcome, offered, tool_set_id",
    "tool_calls": "step, turn, name, call_id, args, result, error, inferred",
}
START = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Hi."},
    {"role": "user", "content": "Book Focus."},
]


def script(turns, width=1, call_id="call_{turn}_{n}"):
    asking = [
        [(call_id and call_id.format(turn=turn, n=n), wire.NAMES[n], {"room": f"R{turn}"}) for n in range(width)]
        for turn in range(turns)
    ]
    return [*asking, "Done"]


def answer(call):
    return {"role": "tool", "tool_call_id": call.id, "content": f"ran {call.function.name} {call.function.arguments}"}


def chat_loop(turns, edit=lambda history: None, interleaved=False, tools=wire.CHAT_TOOLS):
    model, history = wire.client(openai.OpenAI, *turns), list(START)
    while calls := (
        reply := model.chat.completions.create(model="m", messages=history, tools=tools).choices[0].message
    ).tool_calls:
        if interleaved:
            for call in calls:
                history += [{"role": "assistant", "tool_calls": [call.to_dict()]}, answer(call)]
        else:
            history += [reply, *map(answer, calls)]
        edit(history)


def messages_loop():
    model, history = wire.client(anthropic.Anthropic, *script(5, 2)), START[1:]
    for _ in range(6):
        reply = model.messages.create(model="m", max_tokens=9, system="S", messages=history, tools=wire.MESSAGES_TOOLS)
        uses = [block for block in reply.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": use.id, "content": f"ran {use.id}"} for use in uses]
        history = [*history, {"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def responses_loop():
    model, history = wire.client(openai.OpenAI, *script(5, 2)), list(START)
    for _ in range(6):
        output = model.responses.create(model="m", input=history, tools=wire.RESPONSES_TOOLS).output
        calls = [item for item in output if item.type == "function_call"]
        history += output + [{"type": "function_call_output", "call_id": c.call_id, "output": c.id} for c in calls]


def conversation():
    model, history = wire.client(openai.OpenAI, lambda body: f"Answer {len(body['messages'])}"), START[:1]
    with toolcheck.run("desk"):
        for said in ("Book Focus.", "yes", "yes", "no", "yes"):
            history.append({"role": "user", "content": said})
            history.append(model.chat.completions.create(model="m", messages=history).choices[0].message)


def trim(history):
    del history[len(START) : -4]


def clear_results(history):
    for message in history[:-1]:
        if isinstance(message, dict) and message["role"] == "tool":
            message["content"] = "[cleared]"


def summarise(history):
    if len(history) == 10:
        history[1:3] = [{"role": "user", "content": "SUMMARY"}]


def add_a_turn_that_we_did_not_see(history):
    if len(history) == 8:
        unseen = wire.chat([("call_x", "book_room", {})])["choices"][0]["message"]
        history[6:6] = [unseen, {"role": "tool", "tool_call_id": "call_x", "content": "booked"}]


LOOPS = {
    "chat": lambda: chat_loop(script(5, 2)),
    "interleaved": lambda: chat_loop(script(5, 2), interleaved=True),
    "reused ids": lambda: chat_loop(script(5, call_id="call_0")),
    "no ids": lambda: chat_loop(script(5, 2, call_id=None)),
    "trimmed": lambda: chat_loop(script(5), trim),
    "cleared": lambda: chat_loop(script(5), clear_results),
    "summarised": lambda: chat_loop(script(5), summarise),
    "remarks": lambda: chat_loop(script(5), lambda history: history.append({"role": "user", "content": "Go on."})),
    "an unseen turn": lambda: chat_loop(script(5), add_a_turn_that_we_did_not_see),
    "an invented tool": lambda: chat_loop([[wire.QUOTE], [("call_9", "wipe", {})], [wire.BOOK], "Done"]),
    "messages": messages_loop,
    "responses": responses_loop,
    "conversation": conversation,
}


def record(loop):
    spans = Spans()
    with recording(spans.extend, capture="all"):
        loop()
    return spans


def size(span):
    return len(json.dumps(span.attributes))


@pytest.mark.parametrize("name", LOOPS)
def test_the_store_holds_the_same_as_if_all_were_repeated(landed, monkeypatch, name):
    def stored(spans):
        selects = [f"(SELECT list(({columns}) ORDER BY ({columns})) FROM {table})" for table, columns in TABLES.items()]
        return landed(spans, f"SELECT {', '.join(selects)}")[0]

    lean = record(LOOPS[name])
    monkeypatch.setattr(Recorded, "new_messages", lambda *_: NewMessages(0, []))
    monkeypatch.setattr(Recorded, "is_new_system", lambda *_: True)
    monkeypatch.setattr(Recorded, "needs_definitions", lambda *_: True)
    repeated = record(LOOPS[name])
    assert sum(map(size, lean)) < sum(map(size, repeated))
    found = stored(lean)
    assert found == stored(repeated)
    assert [run[0] for run in found[0]] == [name != "an unseen turn"]


@pytest.mark.parametrize("edit", [lambda history: None, trim, clear_results])
def test_a_late_call_is_no_larger_than_an_early_one(edit):
    spans = record(lambda: chat_loop(script(30), edit))
    calls = spans.of("llm_call")
    assert size(calls[-2]) < size(calls[2]) + 20
    assert [part["type"] for part in spans.parts("input", -2)[-2:]] == ["tool_call", "tool_call_response"]
    for attribute in ("gen_ai.tool.definitions", "gen_ai.system_instructions"):
        assert [attribute in call.attributes for call in calls] == [True] + [False] * 30


def test_a_summary_that_is_put_into_the_history_is_recorded_once():
    inputs = record(LOOPS["summarised"]).values("gen_ai.input.messages", "llm_call")
    assert ["SUMMARY" in messages for messages in inputs] == [False, False, False, True, False, False]


def test_what_the_user_says_again_is_recorded_again():
    spans = record(conversation)
    assert [spans.parts("input", call)[-1]["content"] for call in range(1, 5)] == ["yes", "yes", "no", "yes"]
    assert spans.values("toolcheck.omitted_messages", "llm_call") == [None, 2, 4, 6, 8]


def test_each_run_and_each_change_of_tools_has_its_definitions(landed):
    def loops():
        tools = list(wire.CHAT_TOOLS)
        chat_loop(script(3), lambda history: len(history) == 8 and tools.pop(), tools=tools)
        chat_loop(script(1))

    spans = record(loops)
    written = spans.values("gen_ai.tool.definitions", "llm_call")
    assert [found and len(json.loads(found)) for found in written] == [2, None, 1, None, 2, None]
    sql = "SELECT count(*) FROM llm_calls JOIN tool_definitions USING (tool_set_id) GROUP BY start_time"
    assert landed(spans, f"{sql} ORDER BY start_time") == [(2,), (2,), (1,), (1,), (2,), (2,)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["chat", "an invented tool"])
def test_losing_any_one_span_never_changes_what_a_request_was(landed, name):
    spans = record(LOOPS[name])
    offered = "SELECT call_id FROM tool_requests WHERE NOT offered"
    ran = "SELECT name FROM tool_calls WHERE name = 'wipe'"
    for lost in spans[:3]:
        left = [span for span in spans if span is not lost]
        ((complete, not_offered, wiped),) = landed(left, f"SELECT complete, ({offered}), ({ran}) FROM runs")
        assert (complete, wiped) == (False, None)
        assert not_offered in (None, "call_9")
