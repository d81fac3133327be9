"""instrument(guard=...) on decorated tools and hand-written loops."""

import asyncio
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from opentelemetry.instrumentation.utils import suppress_instrumentation

import otel_toolcheck as toolcheck
from otel_toolcheck.capture import tool_calls
from otel_toolcheck.names import REFUSAL
from tests.capture import wire
from tests.capture.wire import BOOK, QUOTE

QUOTE_FIRST = {"order": [{"tool": "book_room", "after": "get_quote", "same": ["room"]}]}
ONCE = {"limits": [{"tool": "book_room", "max": 1}]}
ASK = {"forbidden": ["book_room"], "enforce": "ask"}
BOOK_AGAIN = ("call_3", *BOOK[1:])
OUTCOMES = "SELECT name, outcome FROM tool_requests ORDER BY ALL"

get_quote, book_room = toolcheck.tool(wire.get_quote), toolcheck.tool(wire.book_room)
TOOLS = {"get_quote": get_quote, "book_room": book_room}


def guard(*contracts, **options):
    """The `spans` fixture keeps the recording, and instrument() only adds the guard."""
    named = [{"name": f"c{number}", **contract} for number, contract in enumerate(contracts)]
    made = toolcheck.Guard({"contracts": named}, **options)
    toolcheck.instrument(guard=made)
    return made


def attempt(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except toolcheck.Refused as refusal:
        return str(refusal)


def loop(*turns, tools=TOOLS, history=wire.QUESTION):
    """The results that the model is sent, with "refused" for a refusal."""
    model, history, results = wire.client(openai.OpenAI, *turns, "Done"), list(history), []
    while (
        reply := model.chat.completions.create(model="m", messages=history, tools=wire.CHAT_TOOLS).choices[0].message
    ).tool_calls:
        history.append(reply)
        for call in reply.tool_calls:
            result = attempt(tools[call.function.name], **json.loads(call.function.arguments))
            content = result if isinstance(result, str) else json.dumps(result)
            history.append({"role": "tool", "tool_call_id": call.id, "content": content})
            results.append("refused" if content.startswith(REFUSAL) else result)
    return results


def test_a_refusal_is_a_request_and_no_call(spans, landed):
    guard(QUOTE_FIRST)
    assert loop([BOOK], [QUOTE], [BOOK_AGAIN]) == ["refused", {"price": 50}, "booked"]
    assert landed(spans, "SELECT complete, executed FROM runs") == [(True, ["get_quote", "book_room"])]
    assert landed(spans, OUTCOMES) == [("book_room", "executed"), ("book_room", "refused"), ("get_quote", "executed")]
    assert spans.values("toolcheck.guard.contracts") == [["c0"], None, None]


def test_a_check_in_the_same_turn_is_not_an_earlier_one(spans):
    guard(QUOTE_FIRST)
    assert loop([QUOTE, BOOK], [BOOK_AGAIN]) == [{"price": 50}, "refused", "booked"]


def test_calls_that_code_makes_after_an_answer_follow_each_other(spans):
    guard(QUOTE_FIRST)
    with toolcheck.run("desk"):
        loop()
        assert (get_quote("Focus"), book_room("Focus")) == ({"price": 25}, "booked")


def test_observing_runs_the_call_and_notes_it_on_the_span(spans):
    guard(QUOTE_FIRST, mode="observe")
    assert loop([BOOK]) == ["booked"]
    noted = [spans.values(f"toolcheck.{key}") for key in ("guard.action", "guard.mode", "refused")]
    assert noted == [["block"], ["observe"], [None]]


@pytest.mark.parametrize("settings", [{"capture": "names"}, {"sample": 0}, {"mask": lambda key, value: "x"}, None])
def test_it_sees_real_values_whatever_is_recorded(db, monkeypatch, settings):
    must = "args.room == attributes['room'] and matches(user_message, 'Focus') and intent == 'book' and model == 'm'"
    contract = {"name": "c", "when": {"service": "s", "agent": "desk"}, "conditions": [{"tool": "*", "must": must}]}
    contract["order"] = [{"tool": "book_room", "after": "get_quote", "where": "other.result.price == 50"}]
    if settings is None:
        monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    toolcheck.instrument(
        db, service="s", land=False, guard=toolcheck.Guard({"contracts": [contract]}), **settings or {}
    )
    with toolcheck.run("desk", intent="book", attributes={"room": "Focus"}):
        results = loop([QUOTE], [BOOK, ("call_3", "book_room", {"room": "Studio"})])
    assert results == [{"price": 50}, "booked", "refused"]


@pytest.mark.parametrize(("scope", "result"), [("conversation", "booked"), ("run", "refused")])
def test_a_conversation_is_the_history_that_is_replayed(spans, scope, result):
    guard(QUOTE_FIRST | {"scope": scope})
    asked = wire.chat([QUOTE])["choices"][0]["message"]
    earlier = [*wire.QUESTION, asked, {"role": "tool", "tool_call_id": "call_1", "content": "50"}]
    earlier += [{"role": "assistant", "content": "It is $50."}, {"role": "user", "content": "Yes."}]
    assert loop([BOOK], history=earlier) == [result]


def test_a_history_on_the_server_is_not_taken_for_an_empty_one(spans):
    guard(ONCE | {"scope": "conversation"})
    wire.client(openai.OpenAI, [BOOK]).responses.create(model="m", input="Again.", previous_response_id="r0")
    assert "the earlier calls are not known" in attempt(book_room, "Focus")


def test_what_a_tool_tells_a_model_is_not_what_the_user_said(spans):
    guard({"provenance": [{"tool": "book_room", "arg": "room", "from": ["user"]}]})

    @toolcheck.tool(name="get_quote")
    def summarize(**_):
        wire.loop(wire.client(openai.OpenAI, "Done"), "Book Studio.")

    turns = [QUOTE], [BOOK, ("call_3", "book_room", {"room": "Studio"})]
    assert loop(*turns, tools=TOOLS | {"get_quote": summarize}) == [None, "booked", "refused"]


def test_parallel_threads_cannot_both_slip_under_a_limit(spans):
    guard(ONCE)
    refused, model = threading.Semaphore(0), wire.client(openai.OpenAI, [(f"c{n}", *BOOK[1:]) for n in range(8)])

    @toolcheck.tool(name="book_room")
    def slow(room):
        return all(refused.acquire(timeout=20) for _ in range(7))

    def call(_):
        result = attempt(slow, "Focus")
        refused.release()
        return result

    model.chat.completions.create(model="m", messages=wire.QUESTION)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(call, range(8)))
    assert (results.count(True), sum("at most 1" in str(result) for result in results)) == (1, 7)


async def test_parallel_tasks_are_judged_again_once_approved(spans):
    async def approve(decision):
        await asyncio.sleep(0)
        return True

    @toolcheck.tool(name="book_room")
    async def book(room):
        await asyncio.sleep(0)
        return "booked"

    guard(ASK, ONCE, on_ask=approve)
    with toolcheck.run("desk"):
        first, second = await asyncio.gather(book("Focus"), book("Focus"), return_exceptions=True)
    assert (first, second.decision.action) == ("booked", "block")


@pytest.mark.parametrize(
    ("on_ask", "runs"),
    [(None, False), (lambda _: True, True), (lambda _: False, False), (lambda _: 1 / 0, False), (asyncio.sleep, False)],
)
def test_only_a_plain_yes_from_on_ask_approves(spans, on_ask, runs):
    guard(ASK, on_ask=on_ask)
    assert loop([BOOK]) == ["booked" if runs else "refused"]


async def test_generators_are_guarded(spans):
    def steps():
        yield 1

    async def async_steps():
        yield 1

    guard({"forbidden": ["*steps"]})
    with pytest.raises(toolcheck.Refused):
        next(toolcheck.tool(steps)())
    with pytest.raises(toolcheck.Refused):
        await anext(toolcheck.tool(async_steps)())
    assert spans.values("toolcheck.refused") == [True, True]


def test_a_failed_check_does_not_count(spans):
    guard(QUOTE_FIRST)
    with toolcheck.run("desk"):
        with pytest.raises(TypeError):
            get_quote("Focus", None)
        assert attempt(book_room, "Focus").startswith(REFUSAL)
        get_quote("Focus")
        assert book_room("Focus") == "booked"


def test_a_call_that_is_not_recorded_is_guarded_all_the_same(spans):
    guard(QUOTE_FIRST)
    assert "not known" in attempt(book_room, "Focus")  # outside any run
    with toolcheck.run("desk"), suppress_instrumentation():
        assert attempt(book_room, "Focus").startswith(REFUSAL)
        assert (get_quote("Focus"), book_room("Focus")) == ({"price": 25}, "booked")
    assert spans.values("toolcheck.refused") == [True]


@pytest.mark.parametrize(("on_unknown", "result"), [("block", REFUSAL), ("allow", "booked")])
def test_a_fault_in_capture_follows_on_unknown(spans, monkeypatch, caplog, on_unknown, result):
    guard(ONCE, on_unknown=on_unknown)
    monkeypatch.setattr(tool_calls, "_recorded_call", None)
    assert attempt(book_room, "Focus").startswith(result)
    assert "the guard failed" in caplog.text


def test_an_undecorated_tool_counts_and_is_logged_once(spans, caplog):
    guard(QUOTE_FIRST)
    for _ in range(2):
        assert loop([QUOTE], [BOOK], tools=TOOLS | {"get_quote": wire.get_quote}) == [{"price": 50}, "booked"]
    assert [record.args[0] for record in caplog.records if "unguarded" in record.msg] == ["get_quote"]


def test_a_decorated_tool_that_the_loop_passes_over_does_not_count(spans):
    toolcheck.tool(wire.get_quote)
    guard(QUOTE_FIRST)
    assert loop([QUOTE], [BOOK], tools=TOOLS | {"get_quote": lambda **_: "Skipped."}) == ["Skipped.", "refused"]


def test_a_providers_tool_counts_and_is_logged(spans, caplog):
    guard({"order": [{"tool": "book_room", "never_after": "web_search"}]})
    reply = wire.responses("Found.")
    reply["output"].insert(0, {"type": "web_search_call", "id": "w", "status": "completed", "action": {}})
    with toolcheck.run("desk"):
        assert book_room("Focus") == "booked"
        wire.client(openai.OpenAI, reply).responses.create(model="m", input="Search.")
        assert attempt(book_room, "Focus").startswith(REFUSAL)
    assert "'web_search' is unguarded" in caplog.text


@pytest.mark.parametrize("book", [wire.book_room, book_room])
def test_decide_uses_the_current_run(spans, caplog, book):
    made = guard(QUOTE_FIRST, ONCE)

    def decided(**args):
        return made.decide("book_room", args).message or book(**args)

    turns = [BOOK], [QUOTE], [BOOK_AGAIN, ("call_4", *BOOK[1:])], [("call_5", *BOOK[1:])]
    assert loop(*turns, tools=TOOLS | {"book_room": decided}) == ["refused", {"price": 50}, "booked", *["refused"] * 2]
    assert "unguarded" not in caplog.text


def test_dropping_the_guard_is_logged(spans, caplog):
    guard({"forbidden": ["book_room"]})
    toolcheck.instrument()
    assert book_room("Focus") == "booked"
    assert "no longer guarded" in caplog.text
    with pytest.raises(toolcheck.ToolcheckError, match="it must be a toolcheck"):
        toolcheck.instrument(guard="contracts.yaml")


@pytest.mark.slow
def test_without_a_guard_none_of_it_is_loaded(db):
    program = (
        f"import sys, otel_toolcheck as t; t.instrument({str(db)!r}, land=False); t.run('a')(t.tool(len))('');"
        "print([name for name in sys.modules if name.startswith('otel_toolcheck.guard')])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
