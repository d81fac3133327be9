"""A real MCP client and server, in one process. tests/stacks runs them under frameworks."""

import json

import openai
import pytest
from mcp import Client
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import InputRequiredResult

import otel_toolcheck as toolcheck
from tests.capture import wire
from tests.capture.wire import BOOK, QUOTE

CALLS = "SELECT name, call_id, error, inferred, args->>'room' FROM tool_calls ORDER BY step"


@pytest.fixture(scope="module")
def server():
    rooms = MCPServer("rooms")

    @rooms.tool()
    def get_quote(room: str, hours: int) -> str:
        return "50"

    @rooms.tool()
    def book_room(room: str) -> str:
        raise LookupError("no room")

    return rooms


@pytest.mark.parametrize("prefix", ["", "rooms__"])
@pytest.mark.parametrize("through_session", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_a_loop_that_passes_a_failure_on_as_plain_text(spans, landed, server, through_session, prefix):
    model = wire.client(openai.OpenAI, *([(id, prefix + name, args)] for id, name, args in (QUOTE, BOOK)), "Done")
    tools = [{"type": "function", "function": {"name": prefix + name}} for name in wire.NAMES]
    history = list(wire.QUESTION)
    async with Client(server) as client:
        caller = client.session if through_session else client
        while (
            reply := model.chat.completions.create(model="m", messages=history, tools=tools).choices[0].message
        ).tool_calls:
            (call,) = reply.tool_calls
            await caller.call_tool(call.function.name.removeprefix(prefix), json.loads(call.function.arguments))
            history += [reply, {"role": "tool", "tool_call_id": call.id, "content": "see above"}]
    assert landed(spans, "SELECT complete, llm_calls FROM runs") == [(True, 3)]
    assert landed(spans, CALLS) == [
        (f"{prefix}get_quote", "call_1", False, False, "Focus"),
        (f"{prefix}book_room", "call_2", True, False, "Focus"),
    ]


async def test_a_tool_that_passes_the_call_on_counts_once_and_one_that_does_more_has_it_nested(spans, server):
    async with Client(server) as client:

        async def book(room):
            await client.call_tool("book_room", arguments={"room": room})

        with toolcheck.run("desk"):
            await toolcheck.tool(book, name="rooms_book_room")("Focus")
            await toolcheck.tool(book, name="plan_day")("Focus")
    assert spans.shapes() == [(0, ["rooms_book_room", "book_room", "plan_day"])]
    assert spans.values("error.type") == ["tool_error", "tool_error", None]


async def test_the_rounds_of_a_call_that_needs_input_are_one_call(spans):
    rooms, rounds = MCPServer("rooms"), []

    @rooms.tool()
    def book_room(room: str, context: Context) -> str | InputRequiredResult:
        rounds.append(room)
        return "booked" if context.request_state else InputRequiredResult(request_state="held")

    async with Client(rooms) as client, toolcheck.run("desk"):
        await client.call_tool("book_room", {"room": "Focus"})
    assert rounds == ["Focus", "Focus"]
    assert spans.shapes() == [(0, ["book_room"])]
    assert spans.values("toolcheck.paused") == spans.values("error.type") == [None]
