"""Runs a guard's recipe from the docs, which is its second argument, on the framework that its first one names."""

import asyncio
import sys

from rooms import QUESTION, URL, done

import otel_toolcheck as toolcheck

guard = toolcheck.Guard(
    {
        "contracts": [
            {
                "name": "quote",
                "order": [{"tool": "*book_room", "after": "*get_quote", "where": "other.result != null"}],
            },
            {"name": "once", "max_calls": {"*book_room": 1}},
            {"name": "approval", "forbidden": ["*book_room"], "enforce": "ask"},
        ]
    }
)
recipe = {"guard": guard}
exec(sys.argv[2], recipe)


def get_quote(room: str, hours: int) -> str:
    """Price a room."""
    print("step quoted")
    return "50"


def book_room(room: str) -> str:
    """Book a room."""
    print("step booked")
    return "booked"


async def adk():
    from google.adk.agents import Agent
    from google.adk.models import Gemini
    from google.adk.runners import InMemoryRunner
    from google.genai import types

    model = Gemini(model="gemini-2.5-flash", base_url=URL)
    agent = Agent(name="desk", model=model, tools=[get_quote, book_room], before_tool_callback=recipe["before_tool"])
    runner = InMemoryRunner(agent)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="u")

    async def send(part):
        message = types.Content(role="user", parts=[part])
        return [event async for event in runner.run_async(user_id="u", session_id=session.id, new_message=message)]

    events = await send(types.Part(text=QUESTION))
    (asked,) = (c for event in events for c in event.get_function_calls() if c.name == "adk_request_confirmation")
    print("step approved")
    answer = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": True})
    return (await send(types.Part(function_response=answer)))[-1].content


async def strands():
    from strands import Agent, tool
    from strands.hooks import BeforeToolCallEvent
    from strands.models import BedrockModel

    model = BedrockModel(model_id="m", endpoint_url=URL)
    agent = Agent(model, tools=[tool(get_quote), tool(book_room)], callback_handler=None)
    agent.hooks.add_callback(BeforeToolCallEvent, recipe["before_tool"])
    (asked,) = (await agent.invoke_async(QUESTION)).interrupts
    print("step approved")
    return await agent.invoke_async([{"interruptResponse": {"interruptId": asked.id, "response": True}}])


async def claude():
    from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, PermissionResultAllow, create_sdk_mcp_server
    from on_claude_agent_sdk import served

    async def approve(name, arguments, context):
        print("step approved")
        return PermissionResultAllow()

    options = ClaudeAgentOptions(
        tools=[],
        mcp_servers={"rooms": create_sdk_mcp_server("rooms", tools=[served(get_quote), served(book_room)])},
        allowed_tools=["mcp__rooms"],
        setting_sources=[],
        env={"ANTHROPIC_BASE_URL": URL},
        hooks=recipe["hooks_for"](QUESTION),
        can_use_tool=approve,
    )
    async with ClaudeSDKClient(options) as client:
        await client.query(QUESTION)
        return [message async for message in client.receive_response()][-1].result


done("recipe", asyncio.run(globals()[sys.argv[1]]()))
