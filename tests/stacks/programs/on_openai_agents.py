import asyncio
import sys

import openai
import rooms
from agents import Agent, OpenAIResponsesModel, Runner, function_tool
from agents.mcp import MCPServerStdio
from rooms import QUESTION, URL, book_room, done, get_quote


async def main():
    model = OpenAIResponsesModel("m", openai.AsyncOpenAI(base_url=URL))
    agent = Agent("desk", model=model, tools=[function_tool(get_quote), function_tool(book_room)])
    done("functions", (await Runner.run(agent, QUESTION)).final_output)
    async with MCPServerStdio(
        {"command": sys.executable, "args": [rooms.__file__]}, client_session_timeout_seconds=120
    ) as server:
        agent = Agent("desk", model=model, mcp_servers=[server])
        done("mcp", (await Runner.run(agent, QUESTION)).final_output)
        result = Runner.run_streamed(agent, QUESTION)
        async for _ in result.stream_events():
            pass
        done("mcp streamed", result.final_output)


asyncio.run(main())
