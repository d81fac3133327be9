import asyncio
import sys

import rooms
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider
from rooms import QUESTION, URL, done, get_quote


def book_room(room: str) -> str:
    raise ModelRetry("no room")


def desk(**tools):
    return Agent(GoogleModel("m", provider=GoogleProvider(base_url=URL)), name="desk", **tools)


async def main():
    agent = desk(tools=[get_quote, book_room])
    done("async", (await agent.run(QUESTION)).output)
    async with agent.run_stream(QUESTION) as result:
        done("async streamed", await result.get_output())
    server = MCPToolset(StdioTransport(sys.executable, [rooms.__file__], keep_alive=False))
    done("mcp", (await desk(toolsets=[server]).run(QUESTION)).output)


done("plain", desk(tools=[get_quote, book_room]).run_sync(QUESTION).output)
with desk(tools=[get_quote, book_room]).run_stream_sync(QUESTION) as streamed:
    done("streamed", streamed.get_output())
asyncio.run(main())
