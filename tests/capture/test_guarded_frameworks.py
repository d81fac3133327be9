"""The guard under each real framework, over a scripted model: blocked, corrected and approved."""

import json
import re
from pathlib import Path
from types import SimpleNamespace
from typing import TypedDict

import agents
import anthropic
import openai
import pydantic_ai
import pytest
from langchain_core.tools import tool as langchain_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from mcp import Client
from mcp.server.mcpserver import MCPServer
from openai.lib import responses_tool_runner as runners
from pydantic_ai.models.function import FunctionModel

import otel_toolcheck as toolcheck
from otel_toolcheck.guard import middleware
from otel_toolcheck.names import REFUSAL
from tests.capture import wire
from tests.capture.test_frameworks import THREAD, agent, ask, graph, settled
from tests.capture.test_guard import ASK, BOOK_AGAIN, ONCE, OUTCOMES, QUOTE_FIRST, attempt, guard
from tests.capture.test_pydantic_ai import on_openai
from tests.capture.wire import BOOK, QUESTION, QUOTE

BOTH = ["get_quote", "book_room"]


@pytest.fixture
def desk(spans):
    """Two decorated tools, the names of those that ran, and a scripted model that keeps what it was sent."""
    ran, sent = [], []

    @toolcheck.tool
    def get_quote(room: str, hours: int) -> str:
        """Price a room."""
        ran.append("get_quote")
        return "50"

    @toolcheck.tool
    def book_room(room: str) -> str:
        """Book a room."""
        ran.append("book_room")
        return "booked"

    def model(*turns):
        script = iter([*turns, "Done"])
        return lambda body: sent.append(json.dumps(body)) or next(script)

    return SimpleNamespace(tools=[get_quote, book_room], ran=ran, sent=sent, model=model)


async def on_agents(tools, model, stream=False):
    return await ask(agent("desk", model, tools=list(map(agents.function_tool, tools))), stream)


async def on_agents_streamed(tools, model):
    return await on_agents(tools, model, stream=True)


def on_langgraph(tools, model):
    return graph(list(map(langchain_tool, tools)), model).invoke({"messages": QUESTION}, THREAD)


def on_langgraph_async(tools, model):
    return graph(list(map(langchain_tool, tools)), model).ainvoke({"messages": QUESTION}, THREAD)


def on_pydantic_ai(tools, model):
    return pydantic_ai.Agent(on_openai(model), tools=tools).run("Book Focus.")


def on_anthropic(tools, model):
    runner = wire.client(anthropic.Anthropic, model).beta.messages.tool_runner
    return runner(model="m", max_tokens=9, messages=QUESTION, tools=list(map(anthropic.beta_tool, tools))).until_done()


def on_anthropic_async(tools, model):
    def made_async(tool, definition):
        async def call(**arguments):
            return tool(**arguments)

        return anthropic.beta_async_tool(call, description="A tool.", **definition)

    runner = wire.client(anthropic.AsyncAnthropic, model).beta.messages.tool_runner
    tools = list(map(made_async, tools, wire.MESSAGES_TOOLS))
    return runner(model="m", max_tokens=9, messages=QUESTION, tools=tools).until_done()


def on_openai_runner(tools, model, prefix=""):
    def registered(tool, definition):
        execute = (lambda given: settled(tool(**given))) if prefix else lambda given: tool(**given)
        return getattr(runners, f"{prefix}RegisteredFunction")(definition | {"strict": False}, execute)

    runner = getattr(runners, f"{prefix}ResponsesToolRunner")(
        functions=list(map(registered, tools, wire.RESPONSES_TOOLS))
    )
    return runner.run(wire.client(getattr(openai, f"{prefix}OpenAI"), model), {"model": "m", "input": "Book Focus."})


def on_openai_runner_async(tools, model):
    return on_openai_runner(tools, model, "Async")


def serving(tools, **options):
    server = MCPServer("rooms", **options)
    for tool in tools:
        server.add_tool(tool)
    return server


async def on_mcp_client(tools, model, prefix=""):
    client, history = wire.client(openai.OpenAI, model), list(QUESTION)
    async with Client(serving(tool.__wrapped__ for tool in tools)) as session:
        while (reply := client.chat.completions.create(model="m", messages=history).choices[0].message).tool_calls:
            history.append(reply)
            for call in reply.tool_calls:
                name, arguments = call.function.name.removeprefix(prefix), json.loads(call.function.arguments)
                result = await session.call_tool(name, arguments)
                assert result.is_error == result.content[0].text.startswith(REFUSAL)
                history.append({"role": "tool", "tool_call_id": call.id, "content": result.content[0].text})


WITHOUT_PAUSE = [
    on_pydantic_ai,
    on_anthropic,
    on_anthropic_async,
    on_openai_runner,
    on_openai_runner_async,
    on_mcp_client,
]
FRAMEWORKS = [on_agents, on_agents_streamed, on_langgraph, on_langgraph_async, *WITHOUT_PAUSE]


@pytest.mark.parametrize("on", FRAMEWORKS)
async def test_blocked_and_corrected(desk, spans, landed, caplog, on):
    guard(QUOTE_FIRST, ONCE)  # the limit would stop a call that was decided on twice
    await settled(on(desk.tools, desk.model([BOOK, QUOTE], [BOOK_AGAIN, ("call_4", *BOOK[1:])])))
    assert desk.ran == BOTH
    assert f"{REFUSAL}: book_room was not run" in desk.sent[1]
    assert "at most 1" in desk.sent[2]
    refused = [("book_room", "refused")] * 2
    assert landed(spans, OUTCOMES) == [("book_room", "executed"), *refused, ("get_quote", "executed")]
    assert "unguarded" not in caplog.text


@pytest.mark.parametrize("on", WITHOUT_PAUSE)
@pytest.mark.slow
async def test_on_ask_is_asked_once_where_nothing_can_pause(desk, on):
    answers = [True, False]
    guard(ASK, on_ask=lambda decision: answers.pop())
    await settled(on(desk.tools, desk.model([BOOK], [BOOK_AGAIN])))
    assert (desk.ran, answers, desk.sent[1].count(REFUSAL)) == (["book_room"], [], 1)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("approves", [True, False])
@pytest.mark.slow
async def test_the_agents_sdk_pauses(desk, stream, approves):
    guard(ASK, QUOTE_FIRST, ONCE)
    booker = agent("desk", desk.model([QUOTE], [BOOK]), tools=list(map(agents.function_tool, desk.tools)))
    paused = await ask(booker, stream)
    assert (desk.ran, [item.name for item in paused.interruptions]) == (["get_quote"], ["book_room"])
    state = await agents.RunState.from_string(booker, paused.to_state().to_string())
    (state.approve if approves else state.reject)(state.get_interruptions()[0])
    assert (await agents.Runner.run(booker, state)).final_output == "Done"
    assert desk.ran == BOTH[: 1 + approves]


async def test_the_agents_sdk_pauses_for_the_parallel_call_that_passes_a_limit(desk):
    guard(ONCE | {"enforce": "ask"})
    paused = await on_agents(desk.tools, desk.model([BOOK, BOOK_AGAIN]))
    assert (desk.ran, [item.call_id for item in paused.interruptions]) == (["book_room"], ["call_3"])


async def test_a_refused_hand_off_ends_the_run(desk):
    guard({"forbidden": ["transfer_to_pricer"]})
    with pytest.raises(toolcheck.Refused):
        await ask(agent("triage", [("call_0", "transfer_to_pricer", {})], handoffs=[agent("pricer", "Done")]))


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
@pytest.mark.parametrize(
    ("answer", "approves"), [(True, True), ({"call_2": True}, True), ("no", False), (False, False)]
)
@pytest.mark.slow
async def test_langgraph_pauses(desk, way, answer, approves):
    guard(ASK, QUOTE_FIRST, ONCE)
    invoke = getattr(graph(list(map(langchain_tool, desk.tools)), desk.model([QUOTE], [BOOK])), way)
    (pause,) = (await settled(invoke({"messages": QUESTION}, THREAD)))["__interrupt__"]
    asked = {"tool": "book_room", "args": BOOK[2], "call_id": "call_2", "reasons": ["book_room is forbidden"]}
    assert (desk.ran, pause.value) == (["get_quote"], asked)
    *_, result, end = (await settled(invoke(Command(resume=answer), THREAD)))["messages"]
    assert (desk.ran, result.status, end.content) == (BOTH[: 1 + approves], "success" if approves else "error", "Done")


def test_langgraph_gives_an_approval_only_to_the_call_that_it_names(desk):
    guard(ASK)
    booker = graph(list(map(langchain_tool, desk.tools)), desk.model([BOOK, BOOK_AGAIN]))
    booker.invoke({"messages": QUESTION}, THREAD)
    assert "__interrupt__" in booker.invoke(Command(resume=True), THREAD)
    assert desk.ran == []
    messages = booker.invoke(Command(resume={"call_2": False, "call_3": True}), THREAD)["messages"]
    assert [(m.tool_call_id, m.status) for m in messages[2:4]] == [("call_2", "error"), ("call_3", "success")]


@pytest.mark.parametrize("state", [MessagesState, TypedDict("Rooms", {"room": str})])
def test_a_graph_whose_own_code_calls_the_tools(desk, state):
    def node(_):
        for tool, (id, name, arguments) in zip(map(langchain_tool, desk.tools), (QUOTE, BOOK), strict=True):
            tool.invoke(
                arguments
                if state is MessagesState
                else {"type": "tool_call", "id": id, "name": name, "args": arguments}
            )

    guard(QUOTE_FIRST)
    given = {"messages": [*QUESTION, {"role": "assistant", "content": "Yes."}], "room": "Focus"}
    StateGraph(state).add_node(node).add_edge(START, "node").compile().invoke(given)
    assert desk.ran == BOTH


def test_a_langchain_tool_outside_a_graph(desk):
    guard(ASK)
    book = langchain_tool(desk.tools[1])
    assert attempt(book.invoke, BOOK[2]).startswith(REFUSAL)
    assert book.invoke({"type": "tool_call", "id": "1", "name": "book_room", "args": BOOK[2]}).status == "error"
    assert desk.ran == []


async def test_one_frameworks_tool_inside_anothers_is_decided_once(desk):
    guard(ONCE)
    inner = langchain_tool(desk.tools[1])

    def book_room(room: str):
        return inner.invoke({"room": room})

    await on_pydantic_ai([book_room], desk.model([BOOK], [BOOK_AGAIN]))
    assert desk.ran == ["book_room"]


@pytest.mark.parametrize("approves", [True, False])
async def test_pydantic_ai_pauses(desk, spans, approves):
    guard(ASK, QUOTE_FIRST, ONCE)
    outputs = [str, pydantic_ai.DeferredToolRequests]
    booker = pydantic_ai.Agent(on_openai(desk.model([QUOTE], [BOOK])), tools=desk.tools, output_type=outputs)
    paused = await booker.run("Book Focus.")
    assert (desk.ran, paused.output.metadata) == (["get_quote"], {"call_2": {"reasons": ["book_room is forbidden"]}})
    assert spans.values("toolcheck.guard.action") == [None, "ask"]
    answers = pydantic_ai.DeferredToolResults(approvals={"call_2": approves})
    assert (await booker.run(message_history=paused.all_messages(), deferred_tool_results=answers)).output == "Done"
    assert desk.ran == BOTH[: 1 + approves]


async def test_a_frameworks_history_stands_in_for_a_model_that_is_not_hooked(desk):
    guard(QUOTE_FIRST, {"conditions": [{"tool": "*", "must": "user_message == 'Book Focus.'"}]})
    turns = [[pydantic_ai.ToolCallPart(n, a, id) for id, n, a in turn] for turn in ([QUOTE, BOOK], [BOOK_AGAIN])]
    script = iter([*turns, [pydantic_ai.TextPart("Done")]])
    tools = [pydantic_ai.Tool(tool, sequential=True) for tool in desk.tools]
    model = FunctionModel(lambda *_: pydantic_ai.ModelResponse(next(script)))
    await pydantic_ai.Agent(model, tools=tools).run("Book Focus.")
    assert desk.ran == BOTH


async def test_an_mcp_tool_is_named_as_the_model_knows_it(desk):
    guard({"forbidden": ["rooms__book_room"]})
    await on_mcp_client(desk.tools, desk.model([("call_2", "rooms__book_room", BOOK[2])]), "rooms__")
    assert (desk.ran, REFUSAL in desk.sent[1]) == ([], True)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_an_mcp_servers_middleware(desk, monkeypatch, mode):
    toolcheck.uninstrument()
    monkeypatch.setattr(middleware, "MOST_CONVERSATIONS", 2)
    order = [{"tool": "book_room", "after": "get_quote", "where": "other.result == 50"}]
    conditions = [{"tool": "book_room", "must": "args.room == attributes['room']"}]
    contracts = [{"name": "a", "order": order}, {"name": "b", "conditions": conditions, "enforce": "ask"}]
    answers = [True, False]
    guarding = toolcheck.Guard({"contracts": contracts}, on_ask=lambda _: answers.pop()).mcp_middleware(
        conversation=lambda ctx: (ctx.meta or {}).get("key"), attributes=lambda ctx: {"room": "Focus"}
    )
    async with Client(serving(desk.tools, middleware=[guarding]), mode=mode) as client:

        async def call(key, name="book_room", room="Focus"):
            result = await client.call_tool(name, {"room": room, "hours": 1}, meta={"key": key} if key else None)
            assert result.is_error == result.content[0].text.startswith(REFUSAL)
            return "unknown" if "not known" in result.content[0].text else not result.is_error

        assert [await call("a"), await call("a", "get_quote"), await call("a")] == [False, True, True]
        assert [await call("a", room="Studio"), await call("a", room="Studio")] == [False, True]
        assert [await call(key) for key in (None, "b", "c", "a")] == ["unknown", False, False, "unknown"]
    assert desk.ran == [*BOTH, "book_room"]


def test_the_examples_in_the_docs(spans, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "guard-frameworks.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    Path("contracts.yaml").write_text(json.dumps({"contracts": [{"name": "quote", **QUOTE_FIRST}]}))
    example = {}
    for block in re.findall(r"```python\n(.*?)```", page.split("## Other frameworks")[0], re.DOTALL):
        exec(block, example)
    assert example["result"].startswith(REFUSAL)
    assert example["guarding"] in example["server"].middleware
