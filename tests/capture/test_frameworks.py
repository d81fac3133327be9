"""The tool runners, the OpenAI Agents SDK and LangGraph, each on its real code."""

import asyncio
import inspect
import json
from typing import Annotated

import agents
import anthropic
import openai
import pytest
from langchain_core.tools import ToolException
from langchain_core.tools import tool as langchain_tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, tools_condition
from langgraph.types import interrupt
from openai.lib import responses_tool_runner as runners

import otel_toolcheck as toolcheck
from tests.capture import wire
from tests.capture.wire import BOOK, QUESTION, QUOTE

BOTH = ["get_quote", "book_room"]
CALLS = "SELECT name, call_id, error, inferred, string_split(function, '.')[-1] FROM tool_calls ORDER BY step"


def get_quote(room: str, hours: int) -> str:
    """Price a room."""
    return "50"


def fully_booked(room: str) -> str:
    """Book a room."""
    raise LookupError("no room")


async def async_quote(room: str, hours: int) -> str:
    """Price a room."""
    return "50"


async def async_booked(room: str) -> str:
    """Book a room."""
    raise LookupError("no room")


async def settled(value):
    return await value if inspect.isawaitable(value) else value


def quoted_then_failed(quote="get_quote", book="fully_booked"):
    return [("get_quote", "call_1", False, False, quote), ("book_room", "call_2", True, False, book)]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("kind", "make", "functions"),
    [
        (anthropic.Anthropic, anthropic.beta_tool, (get_quote, fully_booked)),
        (anthropic.AsyncAnthropic, anthropic.beta_async_tool, (async_quote, async_booked)),
    ],
)
async def test_anthropics_tool_runner(spans, landed, stream, kind, make, functions):
    tools = [make(function, name=name) for name, function in zip(BOTH, functions, strict=True)]
    client = wire.client(kind, [QUOTE], [BOOK], "Done")
    runner = client.beta.messages.tool_runner(model="m", max_tokens=9, messages=QUESTION, tools=tools, stream=stream)
    await settled(runner.until_done())
    assert spans.shapes() == [(3, BOTH)]
    assert landed(spans, CALLS) == quoted_then_failed(*(function.__name__ for function in functions))
    assert landed(spans, "SELECT offered FROM tool_requests") == [(True,), (True,)]


def test_a_runner_stopped_by_its_limit_is_a_complete_run(spans, landed):
    client = wire.client(anthropic.Anthropic, [QUOTE], [QUOTE])
    tools = [anthropic.beta_tool(get_quote)]
    list(client.beta.messages.tool_runner(model="m", max_tokens=9, messages=QUESTION, tools=tools, max_iterations=1))
    assert landed(spans, "SELECT complete, llm_calls FROM runs") == [(True, 1)]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("prefix", ["", "Async"])
async def test_openais_tool_runner(spans, landed, stream, prefix):
    def price(arguments):
        return asyncio.sleep(0, "50") if prefix else "50"

    function = getattr(runners, f"{prefix}RegisteredFunction")(wire.RESPONSES_TOOLS[0] | {"strict": False}, price)
    runner = getattr(runners, f"{prefix}ResponsesToolRunner")(functions=[function])
    client = wire.client(getattr(openai, f"{prefix}OpenAI"), [QUOTE], "Done")
    await settled(runner.run(client, {"model": "m", "input": "Book Focus."}, stream=stream))
    assert spans.shapes() == [(2, ["get_quote"])]
    assert landed(spans, CALLS) == [("get_quote", "call_1", False, False, "price")]


def agent(name, *turns, api=agents.OpenAIResponsesModel, **options):
    return agents.Agent(name=name, model=api("m", wire.client(openai.AsyncOpenAI, *turns)), **options)


async def ask(desk, stream=False, **options):
    if not stream:
        return await agents.Runner.run(desk, "Book Focus.", **options)
    result = agents.Runner.run_streamed(desk, "Book Focus.", **options)
    async for _ in result.stream_events():
        pass
    return result


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
@pytest.mark.parametrize("options", [{}, {"failure_error_function": lambda context, error: "Sorry"}])
async def test_the_agents_sdk(spans, landed, stream, api, options):
    tools = [
        agents.function_tool(toolcheck.tool(get_quote)),
        agents.function_tool(fully_booked, name_override="book_room", **options),
    ]
    desk = agent("desk", [QUOTE], [BOOK], "Done", api=api, tools=tools)
    result = await ask(desk, stream, run_config=agents.RunConfig(group_id="c1"))
    assert result.final_output == "Done"
    assert spans.shapes() == [(3, BOTH)]
    assert landed(spans, CALLS) == quoted_then_failed()
    assert landed(spans, "SELECT agent, conversation_id, complete FROM runs") == [("desk", "c1", True)]
    assert spans.values("error.type") == [None, "LookupError"]


@pytest.mark.parametrize("stream", [False, True])
async def test_a_hand_off_stays_in_the_run(spans, landed, stream):
    pricer = agent("pricer", [QUOTE], "Done", tools=[agents.function_tool(get_quote)])
    await ask(agent("triage", [("call_0", "transfer_to_pricer", {})], handoffs=[pricer]), stream)
    assert landed(spans, "SELECT agent, complete FROM runs") == [("triage", True)]
    assert landed(spans, "SELECT agent, name, error FROM tool_calls ORDER BY step") == [
        ("triage", "transfer_to_pricer", False),
        ("pricer", "get_quote", False),
    ]


async def test_an_agent_used_as_a_tool(spans, landed):
    pricer = agent("pricer", [QUOTE], "50", tools=[agents.function_tool(get_quote)])
    await ask(agent("desk", [("call_0", "price", {"input": "Focus"})], "Done", tools=[pricer.as_tool("price", "")]))
    assert spans.shapes() == [(4, ["get_quote", "price"])]
    assert landed(spans, "SELECT agent, name, function FROM tool_calls ORDER BY step") == [
        ("desk", "price", None),
        ("pricer", "get_quote", f"{__name__}.get_quote"),
    ]


@pytest.mark.parametrize("stream", [False, True])
async def test_a_tool_that_needs_approval_is_a_pause(spans, landed, stream):
    await ask(agent("desk", [QUOTE], tools=[agents.function_tool(get_quote, needs_approval=True)]), stream)
    assert landed(spans, "SELECT paused, requested, executed FROM runs") == [(True, [], [])]


async def test_a_tool_that_a_guardrail_stops_is_no_call(spans, landed):
    refuse = agents.tool_input_guardrail(lambda data: agents.ToolGuardrailFunctionOutput.reject_content("no"))
    tools = [agents.function_tool(get_quote, tool_input_guardrails=[refuse])]
    await ask(agent("desk", [QUOTE], "Sorry", tools=tools), stream=False)
    assert landed(spans) == [(True, 2, ["get_quote"], [])]


@pytest.mark.parametrize("stream", [False, True])
async def test_the_turn_limit_raises_as_before(spans, stream):
    with pytest.raises(agents.MaxTurnsExceeded):
        await ask(agent("desk", [QUOTE], tools=[agents.function_tool(get_quote)]), stream, max_turns=1)
    assert spans.shapes() == [(1, ["get_quote"])]


def graph(tools, *turns, **options):
    sync, asynchronous = (wire.client(kind, *turns)._client for kind in (openai.OpenAI, openai.AsyncOpenAI))
    model = ChatOpenAI(
        model="m", api_key="none", base_url="http://model.invalid", http_client=sync, http_async_client=asynchronous
    ).bind_tools(tools)
    builder = StateGraph(MessagesState)
    builder.add_node("model", (lambda state: state["messages"]) | model | (lambda reply: {"messages": [reply]}))
    builder.add_node("tools", ToolNode(tools, handle_tool_errors=True))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return builder.compile(name="desk", checkpointer=InMemorySaver(), **options)


THREAD = {"configurable": {"thread_id": "t1"}}


@pytest.mark.parametrize("way", ["invoke", "ainvoke", "streamed"])
async def test_langgraph(spans, landed, way):
    tools = [langchain_tool(get_quote), langchain_tool("book_room")(fully_booked)]
    desk = graph(tools, [QUOTE, BOOK], "Done")
    if way == "streamed":
        assert list(desk.stream({"messages": QUESTION}, THREAD, stream_mode="messages"))
    else:
        assert (await settled(getattr(desk, way)({"messages": QUESTION}, THREAD)))["messages"][-1].content == "Done"
    assert landed(spans, CALLS) == quoted_then_failed()
    assert landed(spans, "SELECT agent, conversation_id, complete, llm_calls FROM runs") == [("desk", "t1", True, 2)]


def test_injected_state_is_no_argument_and_a_handled_error_is_an_error(spans):
    @langchain_tool
    def book_room(room: str, state: Annotated[dict, InjectedState]):
        """Book a room."""
        raise ToolException("no room")

    book_room.handle_tool_error = True
    graph([book_room], [BOOK], "Done").invoke({"messages": QUESTION}, THREAD)
    (call,) = spans.of("tool_use")
    assert (json.loads(call.attributes["gen_ai.tool.call.arguments"]), call.status_code) == (BOOK[2], 2)


@pytest.mark.parametrize("options", [{}, {"interrupt_before": ["tools"]}])
def test_an_interrupt_is_a_pause(spans, landed, options):
    @langchain_tool
    def book_room(room: str):
        """Book a room."""
        return interrupt("Sure?")

    graph([book_room], [BOOK], **options).invoke({"messages": QUESTION}, THREAD)
    assert {span.status_code for span in spans} == {0}
    assert landed(spans, "SELECT paused, requested, executed FROM runs") == [(True, [], [])]


def test_a_graph_that_is_no_agent_leaves_no_run(spans):
    builder = StateGraph(MessagesState).add_node("nothing", lambda state: {}).add_edge(START, "nothing")
    builder.compile().invoke({"messages": []})
    assert spans == []
