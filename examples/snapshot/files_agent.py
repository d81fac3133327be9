"""An agent whose code runs `search` for whatever tool the model asks for. The model is scripted.

With MODEL_RELEASE=next, the model asks for delete_file where it asked for search.
"""

import json
import os

import httpx2
from openai import OpenAI

import otel_toolcheck as toolcheck

SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("search", "delete_file")]


def scripted_model(request):
    message = {"role": "assistant", "content": "It is in the finance folder."}
    if json.loads(request.content)["messages"][-1]["role"] == "user":
        name = "delete_file" if os.environ.get("MODEL_RELEASE") == "next" else "search"
        call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": '{"name": "budget.xlsx"}'}}
        message = {"role": "assistant", "tool_calls": [call]}
    return httpx2.Response(200, json={"model": "scripted", "choices": [{"index": 0, "message": message}]})


http_client = httpx2.Client(transport=httpx2.MockTransport(scripted_model), trust_env=False)
client = OpenAI(api_key="none", base_url="http://scripted.invalid/v1", http_client=http_client)


@toolcheck.tool
def search(name):
    return f"finance/{name}"


@toolcheck.run("files")
def ask(question):
    messages = [{"role": "user", "content": question}]
    while True:
        reply = client.chat.completions.create(model="scripted", messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            found = search(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": found})
