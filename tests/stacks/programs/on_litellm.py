import asyncio
import inspect
import json

import litellm
from rooms import QUESTION, SCHEMAS, URL, done, run_tool

MODELS = ("openai/m", "anthropic/m", "gemini/gemini-2.5-flash", "bedrock/converse/amazon.nova-pro-v1:0")
FUNCTIONS = [{"name": name, "parameters": schema} for name, schema in SCHEMAS.items()]


async def settled(value):
    return await value if inspect.isawaitable(value) else value


async def drained(stream, is_async):
    return [event async for event in stream] if is_async else list(stream)


async def chat(complete, model, stream):
    history = [{"role": "user", "content": QUESTION}]
    tools = [{"type": "function", "function": function} for function in FUNCTIONS]
    usage = {"stream_options": {"include_usage": True}} if stream else {}
    while True:
        reply = await settled(complete(model, history, tools=tools, api_base=URL, stream=stream, **usage))
        if stream:
            assert isinstance(reply, litellm.CustomStreamWrapper)
            reply = litellm.stream_chunk_builder(await drained(reply, complete.__name__ == "acompletion"))
        message = reply.choices[0].message
        if not message.tool_calls:
            return done(f"{complete.__name__} {model} {stream=}", message.content)
        (call,) = message.tool_calls
        result, _ = run_tool(call.function.name, json.loads(call.function.arguments))
        history += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]


async def responses(respond, model, stream):
    history = [{"role": "user", "content": QUESTION}]
    tools = [{"type": "function", **function} for function in FUNCTIONS]
    while True:
        reply = await settled(respond(input=history, model=model, tools=tools, api_base=URL, stream=stream))
        item = ((await drained(reply, respond is litellm.aresponses))[-1].response if stream else reply).model_dump()[
            "output"
        ][-1]
        if item["type"] != "function_call":
            return done(f"responses {model} {stream=}", item)
        result, _ = run_tool(item["name"], json.loads(item["arguments"]))
        history += [item, {"type": "function_call_output", "call_id": item["call_id"], "output": result}]


async def first_block(reply):
    if isinstance(reply, dict):
        return reply["content"][0]
    lines = b"".join(await drained(reply, True)).splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]
    block, deltas = events[1]["content_block"], [e["delta"] for e in events if e["type"] == "content_block_delta"]
    if block["type"] == "text":
        return block | {"text": deltas[0]["text"]}
    return block | {"input": json.loads("".join(delta["partial_json"] for delta in deltas))}


async def messages(stream):
    history = [{"role": "user", "content": QUESTION}]
    tools = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]
    request = {"model": "anthropic/m", "max_tokens": 9, "tools": tools, "api_base": URL, "stream": stream}
    while (block := await first_block(await litellm.anthropic.acreate(messages=history, **request)))["type"] != "text":
        result, failed = run_tool(block["name"], block["input"])
        answer = {"type": "tool_result", "tool_use_id": block["id"], "content": result, "is_error": failed}
        history += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [answer]}]
    done("messages", block["text"])


async def main():
    router = litellm.Router([{"model_name": "desk", "litellm_params": {"model": "anthropic/m", "api_base": URL}}])
    for stream in (False, True):
        for model in MODELS:
            await chat(litellm.completion, model, stream)
            await chat(litellm.acompletion, model, stream)
        await chat(router.acompletion, "desk", stream)
        await responses(litellm.responses, "openai/m", stream)
        await responses(litellm.aresponses, "anthropic/m", stream)
        await messages(stream)


asyncio.run(main())
