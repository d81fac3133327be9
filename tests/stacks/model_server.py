"""A scripted model on loopback, in five wire formats.

It asks for get_quote, then for book_room, then answers. It keeps no state: it counts the results in each request.
"""

import contextlib
import json
import re
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.capture import wire

RESULT = re.compile(r'"role": "tool"|"function_call_output"|"tool_result"|"toolResult"|"function_?[rR]esponse"')


def turn_for(body):
    sent = json.dumps(body)
    answered = len(RESULT.findall(sent))
    if answered > 1:
        return "Done"
    id, name, arguments = (wire.QUOTE, wire.BOOK)[answered]
    return [(id, f"mcp__rooms__{name}" if "mcp__rooms__" in sent else name, arguments)]


def gemini(turn):
    """With no ids for its calls, as most Gemini models."""
    calls = [{"functionCall": {"name": name, "args": json.loads(args)}} for _, name, args in wire.calls_of(turn)]
    candidate = {"content": {"role": "model", "parts": calls or [{"text": turn}]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 30, "candidatesTokenCount": 5, "thoughtsTokenCount": 2, "totalTokenCount": 37}
    return {"responseId": "r1", "modelVersion": "m-1", "candidates": [candidate], "usageMetadata": usage}


def gemini_events(turn):
    whole = gemini(turn)
    first = {"responseId": "r1", "modelVersion": "m-1", "candidates": [{"content": whole["candidates"][0]["content"]}]}
    last = {"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP"}
    return [first, whole | {"candidates": [last]}]


def converse(turn):
    uses = [{"toolUse": {"toolUseId": id, "name": n, "input": json.loads(a)}} for id, n, a in wire.calls_of(turn)]
    return {
        "output": {"message": {"role": "assistant", "content": uses or [{"text": turn}]}},
        "stopReason": "tool_use" if uses else "end_turn",
        "usage": {"inputTokens": 10, "cacheReadInputTokens": 20, "outputTokens": 7, "totalTokens": 37},
        "metrics": {"latencyMs": 1},
    }


def converse_events(turn):
    whole = converse(turn)
    events = [("messageStart", {"role": "assistant"})]
    for index, block in enumerate(whole["output"]["message"]["content"]):
        at, deltas = {"contentBlockIndex": index}, [block]
        if use := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
            events.append(("contentBlockStart", at | {"start": start}))
            deltas = [{"toolUse": {"input": piece}} for piece in wire.halves(json.dumps(use["input"]))]
        events += [*(("contentBlockDelta", at | {"delta": delta}) for delta in deltas), ("contentBlockStop", at)]
    events.append(("messageStop", {"stopReason": whole["stopReason"]}))
    return [*events, ("metadata", {"usage": whole["usage"], "metrics": whole["metrics"]})]


def aws_frame(event, kind="event"):
    name, payload = event
    values = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in values.items()
    )
    data = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + data
    return frame + struct.pack(">I", zlib.crc32(frame))


_FORMATS = {
    "/chat/completions": (wire.chat, wire.chat_events),
    "/responses": (wire.responses, wire.responses_events),
    "/messages": (wire.messages, wire.messages_events),
    ":generateContent": (gemini, None),
    ":streamGenerateContent": (None, gemini_events),
    "/converse": (converse, None),
    "/converse-stream": (None, converse_events),
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = self.path.partition("?")[0]
        formats = [pair for ending, pair in _FORMATS.items() if path.endswith(ending)]
        if not formats or not path.startswith("/"):
            self.refuse()
            return
        (plain, events), body = formats[0], json.loads(sent)
        turn = turn_for(body)
        self.server.model_calls += 1
        if events is converse_events:
            kind, reply = "application/vnd.amazon.eventstream", b"".join(map(aws_frame, events(turn)))
        elif plain is None or body.get("stream"):
            kind, reply = "text/event-stream", b"".join(map(wire.sse, events(turn)))
        else:
            kind, reply = "application/json", json.dumps(plain(turn)).encode()
        reply = reply.replace(b'"r1"', b'"r%d"' % self.server.model_calls)  # clients take a repeated id for one reply
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def refuse(self):
        """It is also the programs' proxy, so what they would send elsewhere ends here."""
        if not self.path.startswith("/"):
            self.server.outbound.append(self.path)
        self.send_error(404)

    do_GET = do_HEAD = do_CONNECT = refuse

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.model_calls, server.outbound = f"http://127.0.0.1:{server.server_port}", 0, []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
