"""An instrumented agent on the real OpenAI SDK, with a scripted model: one run as it should be, one with no quote.

Usage: python agent.py ENDPOINT
"""

import json
import sys

import httpx2
import openai

import otel_toolcheck as toolcheck

toolcheck.instrument(endpoint=sys.argv[1])


@toolcheck.tool
def get_quote(room):
    return {"price": 40}


@toolcheck.tool
def book_room(room):
    return "booked"


def model(request):
    """Asks, one a turn, for the tools that the question names."""
    messages = json.loads(request.content)["messages"]
    left = messages[0]["content"].split()[len(messages) // 2 :]
    calls = [
        {"id": f"call_{name}", "type": "function", "function": {"name": name, "arguments": '{"room": "A"}'}}
        for name in left[:1]
    ]
    message = {"role": "assistant", "tool_calls": calls} if calls else {"role": "assistant", "content": "Done."}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return httpx2.Response(200, json={"id": f"chat-{len(messages)}", "model": "gpt-4o", "choices": [choice]})


client = openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=httpx2.MockTransport(model)))
tools = {"get_quote": get_quote, "book_room": book_room}
offered = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in tools]


def ask(history):
    return client.chat.completions.create(model="gpt-4o", messages=history, tools=offered).choices[0].message


for question in "get_quote book_room", "book_room":
    with toolcheck.run("desk", input=question):
        history = [{"role": "user", "content": question}]
        while (reply := ask(history)).tool_calls:
            (call,) = reply.tool_calls
            result = tools[call.function.name](**json.loads(call.function.arguments))
            history += [reply.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}]
