import asyncio
import json
import sys

import mcp
import openai
import rooms
from rooms import QUESTION, URL, done


async def main():
    model, history = openai.AsyncOpenAI(base_url=URL).chat.completions, [{"role": "user", "content": QUESTION}]
    async with mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=[rooms.__file__])) as client:
        listed = (await client.list_tools()).tools
        tools = [{"type": "function", "function": {"name": t.name, "parameters": t.input_schema}} for t in listed]
        while (reply := (await model.create(model="m", messages=history, tools=tools)).choices[0].message).tool_calls:
            (call,) = reply.tool_calls
            await client.call_tool(call.function.name, json.loads(call.function.arguments))
            history += [reply, {"role": "tool", "tool_call_id": call.id, "content": "50"}]
    done("stdio", reply.content)


asyncio.run(main())
