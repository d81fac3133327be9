"""An agent on the real openai client, for the tests that the plugin's tests run."""

import json

import openai

import otel_toolcheck as toolcheck
from tests.testing.support import client_options


def get_quote(**arguments):
    return "40"


def book_room(**arguments):
    return "booked"


TOOLS = {"get_quote": get_quote, "book_room": book_room}


def _script(steps):
    steps = [(step, {}) if isinstance(step, str) else step for step in steps]
    return [*([(f"call_{number}", *step)] for number, step in enumerate(steps)), "Done."]


def _results(reply, tools):
    calls = reply.tool_calls or ()
    results = [toolcheck.tool(tools)[call.function.name](**json.loads(call.function.arguments)) for call in calls]
    return [{"role": "tool", "tool_call_id": c.id, "content": r} for c, r in zip(calls, results, strict=True)]


def ask(*steps, question="Book Focus.", stream=False, tools=TOOLS, stop_after=None):
    """The model asks for each step in turn: a name, or a name and arguments."""
    script = _script(steps)
    completions, messages = openai.OpenAI(**client_options(script)).chat.completions, []
    messages.append({"role": "user", "content": question})
    for _ in script[:stop_after]:
        if stream:
            with completions.stream(model="m", messages=messages) as events:
                reply = events.get_final_completion().choices[0].message
        else:
            reply = completions.create(model="m", messages=messages).choices[0].message
        messages += [reply, *_results(reply, tools)]


async def ask_async(*steps):
    script, messages = _script(steps), [{"role": "user", "content": "Book Focus."}]
    client = openai.AsyncOpenAI(**client_options(script, asynchronous=True))
    for _ in script:
        reply = (await client.chat.completions.create(model="m", messages=messages)).choices[0].message
        messages += [reply, *_results(reply, TOOLS)]
