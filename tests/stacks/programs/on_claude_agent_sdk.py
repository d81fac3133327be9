import asyncio

from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server, query, tool
from rooms import QUESTION, SCHEMAS, URL, book_room, done, get_quote


def served(function):
    @tool(function.__name__, function.__doc__, SCHEMAS[function.__name__])
    async def handler(arguments):
        return {"content": [{"type": "text", "text": function(**arguments)}]}

    return handler


def ask(tools):
    options = ClaudeAgentOptions(
        tools=[],
        mcp_servers={"rooms": create_sdk_mcp_server("rooms", tools=list(map(served, tools)))},
        allowed_tools=["mcp__rooms"],
        setting_sources=[],
        env={"ANTHROPIC_BASE_URL": URL},
    )

    async def run():
        return [message async for message in query(prompt=QUESTION, options=options)][-1].result

    return asyncio.run(run())


if __name__ == "__main__":
    done("query", ask([get_quote, book_room]))
