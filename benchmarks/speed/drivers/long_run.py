"""The CPU that capture="all" takes of each call in one long run.  usage: long_run.py TURNS TOOLS DB"""

import json
import sys
import time

import httpx2
import openai
from openai.types.chat import ChatCompletion

import otel_toolcheck

_RESULT_CHARACTERS = 2000


def _tool(number):
    properties = {"path": {"type": "string", "description": "Where to look. " * 10}}
    parameters = {"type": "object", "properties": properties}
    function = {"name": f"tool_{number}", "description": "What it does. " * 20, "parameters": parameters}
    return {"type": "function", "function": function}


def _message(turn, turns, tools):
    if turn == turns - 1:
        return {"role": "assistant", "content": "Done."}
    function = {"name": f"tool_{turn % tools}", "arguments": json.dumps({"path": f"src/{turn}.py"})}
    return {"role": "assistant", "tool_calls": [{"id": f"call_{turn:020d}", "type": "function", "function": function}]}


def main(turns, tools, db):
    replies, added = [], []
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=replies.pop()))
    client = openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=transport))

    # The SDK's own work on a long history would drown ours. So there is a clock on each side of our hook.
    def timed(request, sign):
        def timed_request(*args, **kwargs):
            started = time.thread_time()
            reply = request(*args, **kwargs)
            added[-1] += sign * (time.thread_time() - started) * 1e6
            return reply

        return timed_request

    base = openai._base_client.SyncAPIClient
    base.request = timed(base.request, -1)
    otel_toolcheck.instrument(db, capture="all", land=False)
    base.request = timed(base.request, 1)

    history = [{"role": "system", "content": "Be careful. " * 300}, {"role": "user", "content": "Mend the build."}]
    body = {"model": "gpt-4o", "messages": history, "tools": [_tool(number) for number in range(tools)]}
    for turn in range(turns):
        message = _message(turn, turns, tools)
        replies.append({"id": f"chatcmpl-{turn}", "choices": [{"index": 0, "message": message}]})
        added.append(0.0)
        client.post("/chat/completions", body=body, cast_to=ChatCompletion)
        history.append(message)
        for call in message.get("tool_calls", ()):
            result = (f"line of file {turn}\n" * _RESULT_CHARACTERS)[:_RESULT_CHARACTERS]
            history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    otel_toolcheck.uninstrument()
    print(json.dumps({"added_us": added}))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
