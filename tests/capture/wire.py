"""Scripted replies in each API's wire format, and real clients that receive them through a mock transport.

A turn is the answer's text, or a list of (id, name, arguments).
"""

import json

import anthropic
import httpx2
import openai

QUOTE = ("call_1", "get_quote", {"room": "Focus", "hours": 2})
BOOK = ("call_2", "book_room", {"room": "Focus"})
SCHEMA = {"type": "object", "properties": {"room": {"type": "string"}, "hours": {"type": "integer"}}}
NAMES = ("get_quote", "book_room")
CHAT_TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in NAMES]
RESPONSES_TOOLS = [{"type": "function", "name": name, "parameters": SCHEMA} for name in NAMES]
MESSAGES_TOOLS = [{"name": name, "input_schema": SCHEMA} for name in NAMES]
QUESTION = [{"role": "user", "content": "Book Focus."}]


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def calls_of(turn):
    return [] if isinstance(turn, str) else [(id, n, a if isinstance(a, str) else json.dumps(a)) for id, n, a in turn]


def chat(turn):
    calls = [{"id": id, "type": "function", "function": {"name": n, "arguments": a}} for id, n, a in calls_of(turn)]
    message = {"role": "assistant", "tool_calls": calls} if calls else {"role": "assistant", "content": turn}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": 30, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 20}}
    usage["total_tokens"] = 37
    return {"id": "r1", "object": "chat.completion", "created": 1, "model": "m-1", "choices": [choice], "usage": usage}


def chunk(delta, finish=None):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return {"id": "r1", "object": "chat.completion.chunk", "created": 1, "model": "m-1", "choices": choices}


def chat_events(turn):
    whole = chat(turn)
    events = [chunk({"role": "assistant", "content": turn if isinstance(turn, str) else None})]
    for index, (id, name, arguments) in enumerate(calls_of(turn)):
        function = {"name": name, "arguments": halves(arguments)[0]}
        events.append(chunk({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]}))
        events.append(chunk({"tool_calls": [{"index": index, "function": {"arguments": halves(arguments)[1]}}]}))
    events.append(chunk({}, whole["choices"][0]["finish_reason"]))
    return [*events, chunk({}) | {"choices": [], "usage": whole["usage"]}, "[DONE]"]


def responses(turn):
    output = [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": n, "arguments": a, "status": "completed"}
        for id, n, a in calls_of(turn)
    ]
    content = [{"type": "output_text", "text": turn, "annotations": []}]
    output = output or [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}]
    usage = {"input_tokens": 30, "output_tokens": 7, "total_tokens": 37}
    usage["input_tokens_details"] = {"cached_tokens": 20, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    about = {"id": "r1", "object": "response", "created_at": 1, "model": "m-1", "status": "completed"}
    return about | {"output": output, "usage": usage}


def responses_events(turn):
    whole = responses(turn)
    events = [{"type": "response.created", "response": whole | {"status": "in_progress", "output": [], "usage": None}}]
    for index, item in enumerate(whole["output"]):
        events += [
            {"type": f"response.output_item.{s}", "output_index": index, "item": item} for s in ("added", "done")
        ]
    events.append({"type": "response.completed", "response": whole})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def messages(turn):
    uses = [{"type": "tool_use", "id": id, "name": n, "input": json.loads(a)} for id, n, a in calls_of(turn)]
    return {
        "id": "r1",
        "type": "message",
        "role": "assistant",
        "model": "m-1",
        "content": uses or [{"type": "text", "text": turn}],
        "stop_reason": "tool_use" if uses else "end_turn",
        "usage": {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 7},
    }


def messages_events(turn):
    whole = messages(turn)
    start = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": start}]
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
        else:
            pieces = halves(json.dumps(block["input"]))
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    delta = {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": 7}}
    return [*events, delta, {"type": "message_stop"}]


def sse(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


class Trickle(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """A body that arrives piece by piece. A piece that is an exception is raised; one that is an event, awaited."""

    def __init__(self, pieces):
        self.pieces = pieces

    def __iter__(self):
        for piece in self.pieces:
            if isinstance(piece, Exception):
                raise piece
            yield piece

    async def __aiter__(self):
        for piece in self:
            if isinstance(piece, bytes):
                yield piece
            else:
                await piece.wait()


def streamed(pieces, **headers):
    pieces = [sse(piece) if isinstance(piece, str | dict) else piece for piece in pieces]
    return httpx2.Response(200, headers={"content-type": "text/event-stream", **headers}, stream=Trickle(pieces))


def reply_to(request, turn):
    if isinstance(turn, httpx2.Response):
        return turn
    path = request.url.path
    plain, events = (
        (chat, chat_events)
        if path.endswith("/completions")
        else (responses, responses_events)
        if path.endswith("/responses")
        else (messages, messages_events)
    )
    if json.loads(request.content).get("stream"):
        return streamed(events(turn))
    body = json.dumps(turn if isinstance(turn, dict) else plain(turn)).encode()
    return httpx2.Response(200, headers={"content-type": "application/json"}, stream=Trickle(halves(body)))


def client(kind, *turns, **options):
    """A client whose model replies with each turn in order, or with what one function makes of the request's body."""
    script = iter(turns)

    def respond(request):
        return reply_to(request, turns[0](json.loads(request.content)) if callable(turns[0]) else next(script))

    http = httpx2.AsyncClient if kind.__name__.startswith("Async") else httpx2.Client
    if kind in (openai.OpenAI, openai.AsyncOpenAI, anthropic.Anthropic, anthropic.AsyncAnthropic):
        options = {"api_key": "none", "base_url": "http://model.invalid"} | options
    return kind(http_client=http(transport=httpx2.MockTransport(respond), trust_env=False), max_retries=0, **options)


def by_turn(*turns):
    """A model that keeps no state: it counts its own earlier replies in a chat's history."""
    return lambda body: turns[sum(message["role"] == "assistant" for message in body["messages"])]


def get_quote(room, hours=1):
    return {"price": 25 * hours}


def book_room(room):
    return "booked"


FUNCTIONS = {"get_quote": get_quote, "book_room": book_room}


def steps(model, question="Book Focus.", functions=FUNCTIONS):
    """A hand-written loop that yields after each model call, so that several can be interleaved."""
    history = [{"role": "user", "content": question}]
    while True:
        message = model.chat.completions.create(model="m", messages=history, tools=CHAT_TOOLS).choices[0].message
        yield
        if not message.tool_calls:
            return
        history += [message, *run_tools(message, functions)]


def run_tools(message, functions=FUNCTIONS):
    results = [functions[call.function.name](**json.loads(call.function.arguments)) for call in message.tool_calls]
    pairs = zip(message.tool_calls, results, strict=True)
    return [{"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)} for call, result in pairs]


def loop(model, question="Book Focus.", functions=FUNCTIONS):
    for _ in steps(model, question, functions):
        pass
