"""An assistant with a calculator and web search. The client is the real one; the model behind it is scripted."""

import json

import httpx2
from openai import OpenAI

import otel_toolcheck as toolcheck

# What the scripted model asks for. The second question is the mistake.
CHOICES = {
    "What is 15% of 80?": ("calculator", {"percent": 15, "of": 80}),
    "What is 17% of 2340?": ("web_search", {"query": "17% of 2340"}),
    "What is the weather in Lima today?": ("web_search", {"query": "Lima weather"}),
}


@toolcheck.tool
def calculator(percent, of):
    return str(percent * of / 100)


@toolcheck.tool
def web_search(query):
    return f"3 pages about {query}"


TOOLS = {"calculator": calculator, "web_search": web_search}


def scripted_model(request):
    last = json.loads(request.content)["messages"][-1]
    if last["role"] == "tool":
        message = {"role": "assistant", "content": last["content"]}
    else:
        name, arguments = CHOICES[last["content"]]
        call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        message = {"role": "assistant", "tool_calls": [call]}
    return httpx2.Response(200, json={"model": "scripted", "choices": [{"index": 0, "message": message}]})


def answer(client, question):
    offered = [{"type": "function", "function": {"name": name}} for name in TOOLS]
    messages = [{"role": "user", "content": question}]
    with toolcheck.run("assistant", input=question):  # a contract's `when: {input: ...}` reads this
        while True:
            reply = (
                client.chat.completions.create(model="scripted", messages=messages, tools=offered).choices[0].message
            )
            if not reply.tool_calls:
                return reply.content
            messages.append(reply.model_dump(exclude_none=True))
            for call in reply.tool_calls:
                result = TOOLS[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


if __name__ == "__main__":
    toolcheck.instrument()
    client = OpenAI(api_key="unused", http_client=httpx2.Client(transport=httpx2.MockTransport(scripted_model)))
    for question in CHOICES:
        print(question, "->", answer(client, question))
