"""run(), @tool, and the function behind a tool."""

import asyncio
import enum
import functools
import inspect
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import openai
import pydantic
import pytest

import otel_toolcheck as toolcheck
from otel_toolcheck.capture.functions import real_function
from tests.capture import wire
from tests.capture.wire import BOOK, QUESTION, QUOTE


def arguments(spans):
    return [json.loads(text) for text in spans.values("gen_ai.tool.call.arguments")]


def test_a_run_names_and_labels_what_is_inside(spans, landed):
    with toolcheck.run("desk", intent="book", input="Hi", conversation_id=7, attributes={"tenant": "acme"}) as run:
        wire.loop(wire.client(openai.OpenAI, [QUOTE], "Done"))
        run.output = "Booked"
    sql = "SELECT run_id, agent, intent, input, output, conversation_id, attributes->>'tenant', complete FROM runs"
    assert landed(spans, sql) == [(run.trace_id, "desk", "book", "Hi", "Booked", "7", "acme", True)]


def test_a_sub_agent_stays_in_the_run(spans, landed):
    @toolcheck.tool
    @toolcheck.run("pricer")
    def book_room(room):
        wire.loop(wire.client(openai.OpenAI, [QUOTE], "5"), functions=toolcheck.tool(wire.FUNCTIONS))

    with toolcheck.run("desk"):
        wire.loop(wire.client(openai.OpenAI, [BOOK], "Done"), functions={"book_room": book_room})
    assert spans.shapes() == [(4, ["get_quote", "book_room"])]
    assert landed(spans, "SELECT agent, name FROM tool_calls ORDER BY step") == [
        ("desk", "book_room"),
        ("pricer", "get_quote"),
    ]


async def test_every_kind_of_function_keeps_its_kind_and_its_result(spans):
    class Desk:
        @toolcheck.tool
        def method(self, room):
            return room

        @toolcheck.tool
        @staticmethod
        def static(room):
            return room

    @toolcheck.tool(name="renamed")
    async def coroutine(room, hours=1):
        return room

    @toolcheck.tool
    def generator(room):
        assert (yield room) == "sent"
        return "returned"

    @toolcheck.tool
    async def async_generator(room):
        yield room

    assert inspect.iscoroutinefunction(coroutine)
    assert inspect.isgeneratorfunction(generator)
    assert inspect.isasyncgenfunction(async_generator)
    assert str(inspect.signature(coroutine)) == "(room, hours=1)"
    async with toolcheck.run("desk"):
        assert [Desk().method("A"), Desk().static("A"), await coroutine(room="A")] == ["A"] * 3
        assert [item async for item in async_generator("A")] == ["A"]
        assert await toolcheck.tool(lambda room: asyncio.sleep(0, room), name="lambda")("A") == "A"
        steps = generator("A")
        assert next(steps) == "A"
        with pytest.raises(StopIteration, match="returned"):
            steps.send("sent")
    assert spans.shapes() == [(0, ["method", "static", "renamed", "async_generator", "lambda", "generator"])]
    assert arguments(spans) == [{"room": "A"}] * 6


async def test_a_generator_closed_early_cleans_up_and_has_not_failed(spans):
    cleaned = []

    @toolcheck.tool
    def rows():
        try:
            yield 1
        finally:
            cleaned.append("sync")

    @toolcheck.tool
    async def pages():
        try:
            yield 1
        finally:
            await asyncio.sleep(0)
            cleaned.append("async")

    with toolcheck.run("desk"):
        first, second = rows(), pages()
        next(first), await anext(second)
        toolcheck.tool(wire.book_room)("A")
        first.close(), await second.aclose()
    assert cleaned == ["sync", "async"]
    assert [(span.parent_span_id, span.status_code) for span in spans[:3]] == [(spans[3].span_id, 0)] * 3


def test_an_exception_passes_unchanged(spans):
    error = KeyError("no such room")

    @toolcheck.tool
    def book_room():
        raise error

    with pytest.raises(KeyError) as raised, toolcheck.run("desk"):
        book_room()
    assert raised.value is error
    assert [(span.status_code, span.attributes["error.type"]) for span in spans] == [(2, "KeyError")] * 2


def test_without_instrument_nothing_happens():
    with toolcheck.run("desk") as run:
        assert toolcheck.tool(wire.book_room)("A") == "booked"
    assert run.trace_id is None


def test_a_registry_names_its_functions_and_counts_a_decorated_one_once(spans):
    registry = toolcheck.tool({"get_quote": toolcheck.tool(wire.get_quote), "reserve": toolcheck.tool(wire.book_room)})
    with toolcheck.run("desk"):
        registry["get_quote"]("A"), registry["reserve"]("A")
    assert spans.shapes() == [(0, ["get_quote", "reserve"])]
    assert spans.values("code.function.name") == [f"{wire.__name__}.{name}" for name in wire.NAMES]
    with pytest.raises(toolcheck.ToolcheckError, match="the entry 'x' is a str"):
        toolcheck.tool({"x": "book_room"})


def test_a_tool_that_calls_itself_is_two_calls(spans):
    @toolcheck.tool
    def walk(depth):
        return depth and walk(depth - 1)

    with toolcheck.run("desk"):
        walk(1)
    assert arguments(spans) == [{"depth": 0}, {"depth": 1}]


def test_arguments_are_a_snapshot_in_the_models_terms(spans):
    class Tier(enum.Enum):
        PRO = "pro"

    class Quote(pydantic.BaseModel):
        room: str
        hours: int
        note: str = ""

    @toolcheck.tool
    def change(rooms, tier, day, connection):
        rooms.clear()

    registry = toolcheck.tool({"get_quote": lambda request: None})
    with toolcheck.run("desk"):
        change(["A"], Tier.PRO, date(2026, 1, 2), threading.Event())
        functions = {"get_quote": lambda **given: registry["get_quote"](Quote(**given))}
        wire.loop(wire.client(openai.OpenAI, [QUOTE], "Done"), functions=functions)
    assert arguments(spans) == [{"rooms": ["A"], "tier": "pro", "day": "2026-01-02", "connection": "<Event>"}, QUOTE[2]]


def test_parallel_calls_on_a_pool_find_their_own_requests(spans):
    requests = [(f"call_{room}", "get_quote", {"room": room}) for room in "ABC"]
    with toolcheck.run("desk"), ThreadPoolExecutor(1) as pool:
        wire.client(openai.OpenAI, requests).chat.completions.create(model="m", messages=QUESTION)
        list(pool.map(toolcheck.tool(wire.get_quote), "CA"))
        thread = threading.Thread(target=toolcheck.tool(wire.get_quote), args=["B"])
        thread.start(), thread.join()
    assert spans.shapes() == [(1, ["get_quote"] * 3)]
    assert spans.values("gen_ai.tool.call.id") == ["call_C", "call_A", "call_B"]


def test_the_wrong_tool_is_recorded_in_an_implicit_run(spans):
    miswired = {"get_quote": lambda room, hours: toolcheck.tool(wire.book_room)(room)}
    wire.loop(wire.client(openai.OpenAI, [QUOTE], "Done"), functions=miswired)
    assert spans.shapes() == [(2, ["book_room"])]


def test_a_tool_outside_any_run_is_not_judged_as_a_whole_run(spans, landed):
    toolcheck.tool(wire.book_room)("A")
    assert landed(spans, "SELECT complete, executed FROM runs") == [(False, ["book_room"])]


def refund(order):
    return order


def closure(implementation):
    def initiate_return(order):
        return implementation(order)

    return initiate_return


def oddly_named(thing):
    return lambda order: thing(order)


def disguised(face, implementation):
    return functools.wraps(face)(closure(implementation))


def run_tool(fn, order):
    return fn(order)


class Adapter:
    def __init__(self, func):
        self.func = func

    def __call__(self, order):
        return self.func(order)


@pytest.mark.parametrize(
    "wrapper",
    [
        refund,
        functools.partial(refund, order=1),
        functools.lru_cache(refund),
        closure(refund),
        closure(functools.partial(oddly_named(refund))),
        disguised(wire.book_room, refund),
        functools.partial(run_tool, refund),
        Adapter(refund),
        closure(toolcheck.tool(refund, name="other")),
        lambda order, fn=refund: fn(order),
    ],
)
def test_the_function_behind_a_wrapper(wrapper):
    assert real_function(wrapper, "initiate_return") == f"{__name__}.refund"


def test_a_helper_is_not_taken_for_the_tool():
    def look_up(order):
        return order

    def status(order):
        return look_up(order)

    assert real_function(status, "get_status").endswith(".status")
