import asyncio
import inspect
import json

import aiobotocore.session
import boto3
from rooms import QUESTION, SCHEMAS, URL, done, run_tool

TOOLS = {"tools": [{"toolSpec": {"name": name, "inputSchema": {"json": schema}}} for name, schema in SCHEMAS.items()]}


async def settled(value):
    return await value if inspect.isawaitable(value) else value


async def plain(client, **request):
    return (await settled(client.converse(**request)))["output"]["message"]["content"][0]


async def streamed(client, **request):
    stream = (await settled(client.converse_stream(**request)))["stream"]
    events = [event async for event in stream] if hasattr(stream, "__aiter__") else list(stream)
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    if "text" in deltas[0]:
        return deltas[0]
    arguments = json.loads("".join(delta["toolUse"]["input"] for delta in deltas))
    return {"toolUse": events[1]["contentBlockStart"]["start"]["toolUse"] | {"input": arguments}}


async def loop(client, ask):
    history = [{"role": "user", "content": [{"text": QUESTION}]}]
    while use := (block := await ask(client, modelId="m", messages=history, toolConfig=TOOLS)).get("toolUse"):
        result, failed = run_tool(use["name"], use["input"])
        answer = {"toolUseId": use["toolUseId"], "content": [{"text": result}]}
        answer["status"] = "error" if failed else "success"
        history += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [{"toolResult": answer}]}]
    done(f"{type(client).__mro__[1].__name__} {ask.__name__}", block["text"])


async def main():
    async with aiobotocore.session.get_session().create_client("bedrock-runtime", endpoint_url=URL) as async_client:
        for client in (boto3.client("bedrock-runtime", endpoint_url=URL), async_client):
            await loop(client, plain)
            await loop(client, streamed)


asyncio.run(main())
