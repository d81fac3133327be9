"""pydantic-ai on its real code. tests/stacks runs it on Gemini and with an MCP server."""

import anthropic
import openai
import pydantic
import pytest
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests, ModelRetry, Tool
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

import otel_toolcheck as toolcheck
from otel_toolcheck.capture import foreign
from tests.capture import wire
from tests.capture.wire import BOOK, QUOTE

ANSWER = ("call_3", "final_result", {"price": 50})
CALLS = "SELECT name, error, inferred, string_split(function, '.')[-1] FROM tool_calls ORDER BY step"


class Offer(pydantic.BaseModel):
    price: int


def get_quote(room: str, hours: int) -> int:
    return 50


def book_room(room: str) -> str:
    raise ModelRetry("no room")


def on_openai(*turns):
    return OpenAIChatModel("m", provider=OpenAIProvider(openai_client=wire.client(openai.AsyncOpenAI, *turns)))


def on_anthropic(*turns):
    client = wire.client(anthropic.AsyncAnthropic, *turns)
    return AnthropicModel("m", provider=AnthropicProvider(anthropic_client=client))


async def plain(agent):
    return (await agent.run("Book Focus.")).output


async def streamed(agent):
    async with agent.run_stream("Book Focus.") as result:
        return [output async for output in result.stream_output()][-1]


@pytest.mark.parametrize("ask", [plain, streamed])
async def test_tools_and_an_output_tool(spans, landed, ask):
    tools = [toolcheck.tool(get_quote), book_room]
    assert await ask(Agent(on_openai([QUOTE], [BOOK], [ANSWER]), name="desk", tools=tools, output_type=Offer)) == Offer(
        price=50
    )
    assert landed(spans, "SELECT complete, agent, llm_calls FROM runs") == [(True, "desk", 3)]
    assert landed(spans, CALLS) == [
        ("get_quote", False, False, "get_quote"),
        ("book_room", True, False, "book_room"),
        ("final_result", None, True, None),
    ]


@pytest.mark.parametrize("model", [on_openai, on_anthropic])
@pytest.mark.slow
async def test_the_turn_after_a_structured_answer_is_whole_and_in_the_same_conversation(spans, landed, model):
    agent = Agent(model([ANSWER], [QUOTE], [ANSWER]), tools=[get_quote], output_type=Offer)
    first = await agent.run("Price Focus.")
    await agent.run("And again.", message_history=first.all_messages())
    assert landed(spans, "SELECT complete, conversation_id, executed FROM runs ORDER BY start_time") == [
        (True, first.conversation_id, ["final_result"]),
        (True, first.conversation_id, ["get_quote", "final_result"]),
    ]


def make_offer(price: int) -> int:
    if price < 50:
        raise ModelRetry("too cheap")
    return price


@pytest.mark.parametrize("traced", [False, True])
async def test_an_answer_that_is_turned_down_is_a_failed_call(spans, landed, traced):
    provider = TracerProvider()
    foreign.watch(provider)
    tracing = [Instrumentation(InstrumentationSettings(tracer_provider=provider))] * traced
    turns = [[(f"call_{price}", "final_result", {"price": price})] for price in ("low", 1, 50)]
    assert await plain(Agent(on_openai(*turns), output_type=make_offer, retries=2, capabilities=tracing)) == 50
    calls = "SELECT args->>'price', error IS TRUE, complete, calls_recorded FROM tool_calls JOIN runs USING (run_id)"
    assert landed(spans, f"{calls} ORDER BY step") == [
        ("low", True, True, "whole"),
        ("1", True, True, "whole"),
        ("50", False, True, "whole"),
    ]


async def test_an_unnamed_agent_is_still_named_after_its_variable(spans):
    concierge = Agent(on_openai("Hello"))
    async with concierge.iter("Hi") as run:
        async for _ in run:
            pass
    assert concierge.name == "concierge"
    assert spans.values("gen_ai.agent.name", "run") == ["concierge"]


@pytest.mark.slow
async def test_invalid_arguments_are_a_failed_call_and_an_unknown_tool_is_none(spans, landed):
    turns = [("call_1", "get_quote", {"room": "Focus", "hours": "many"})], [("call_2", "teleport", {})], "Sorry"
    await plain(Agent(on_openai(*turns), tools=[get_quote]))
    assert landed(spans, "SELECT name, error FROM tool_calls") == [("get_quote", True)]


def needs_approval(room: str) -> str:
    raise ApprovalRequired


@pytest.mark.parametrize("tool", [Tool(needs_approval, name="book_room"), Tool(book_room, requires_approval=True)])
@pytest.mark.slow
async def test_waiting_for_approval_is_a_pause(spans, landed, tool):
    await plain(Agent(on_openai([BOOK]), tools=[tool], output_type=[str, DeferredToolRequests]))
    assert landed(spans, "SELECT outcome FROM tool_requests") == [("paused",)]
    assert landed(spans, CALLS) == []


async def test_an_agent_called_by_a_tool_is_part_of_the_run(spans):
    pricer = Agent(on_openai("50"), name="pricer")

    async def get_quote(room: str, hours: int) -> str:
        return await plain(pricer)

    await plain(Agent(on_openai([QUOTE], "Done"), name="desk", tools=[get_quote]))
    assert spans.shapes() == [(3, ["get_quote"])]
    assert spans.values("gen_ai.agent.name", "llm_call") == ["desk", "pricer", "desk"]


async def test_a_failure_ends_the_run_and_reaches_the_caller(spans):
    def get_quote(room: str, hours: int) -> str:
        raise LookupError("no rates")

    with pytest.raises(LookupError):
        await plain(Agent(on_openai([QUOTE]), tools=[get_quote]))
    assert spans.values("error.type") == spans.values("error.type", "run") == ["LookupError"]


@pytest.mark.slow
async def test_beside_its_own_instrumentation_each_call_counts_once(spans, landed):
    provider = TracerProvider()
    foreign.watch(provider)
    tracing = Instrumentation(InstrumentationSettings(tracer_provider=provider))
    model = on_openai([QUOTE], [BOOK], [ANSWER])
    await plain(Agent(model, name="desk", tools=[get_quote, book_room], output_type=Offer, capabilities=[tracing]))
    assert "pydantic-ai" in {span.scope_name for span in spans}
    assert landed(spans, "SELECT complete, agent, llm_calls, executed FROM runs") == [
        (True, "desk", 3, ["get_quote", "book_room", "final_result"])
    ]
