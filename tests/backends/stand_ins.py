"""A stand-in for Langfuse, which has no packaged server, on loopback."""

import base64
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from otel_toolcheck.times import from_ns, parse_time

KEYS = {"LANGFUSE_PUBLIC_KEY": "pk-lf-public", "LANGFUSE_SECRET_KEY": "sk-lf-very-secret"}
TOKEN = base64.b64encode(":".join(KEYS.values()).encode()).decode()
_TYPES = {"chat": "GENERATION", "execute_tool": "TOOL", "invoke_agent": "AGENT"}
_MOVED = {
    "input": ("gen_ai.input.messages", "gen_ai.tool.call.arguments"),
    "output": ("gen_ai.output.messages", "gen_ai.tool.call.result"),
}


@contextlib.contextmanager
def serving(answer):
    """Yields the address. `answer(path, query, headers)` gives a status, a body and perhaps headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            address = urlsplit(self.path)
            status, body, *more = answer(address.path, dict(parse_qsl(address.query)), self.headers)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            with contextlib.suppress(ConnectionError):  # the client was killed
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | dict(*more)).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def observation(span):
    """What Langfuse makes of a span: content moves to input and output, and the rest becomes text in the metadata."""
    kept = {key: value if isinstance(value, str) else json.dumps(value) for key, value in span.attributes.items()}
    content = {side: next((kept.pop(key) for key in keys if key in kept), None) for side, keys in _MOVED.items()}
    parts = {"attributes": kept, "resourceAttributes": span.resource, "scope": {"name": span.scope_name}}
    start, end = (f"{from_ns(ns).isoformat(timespec='milliseconds')}Z" for ns in (span.start_ns, span.end_ns))
    return content | {
        "id": span.span_id,
        "traceId": span.trace_id,
        "projectId": "p1",
        "parentObservationId": span.parent_span_id,
        "type": _TYPES.get(kept.get("gen_ai.operation.name"), "SPAN"),
        "name": span.name,
        "startTime": start,
        "endTime": end if span.end_ns else None,
        "level": "ERROR" if span.status_code == 2 else "DEFAULT",
        "statusMessage": span.status_message,
        "environment": "default",
        "metadata": {f"{part}.{key}": value for part, values in parts.items() for key, value in values.items()},
    }


class Langfuse:
    """Newest first, in small pages of which the second is empty, with long metadata cut unless it is asked for."""

    def __init__(self, spans=(), page=50):
        self.observations, self.page, self.queries = [], page, []
        self.interfere = lambda query: None  # may give an answer in place of the usual one
        self.add(spans)

    def add(self, spans):
        self.observations += map(observation, spans)
        self.observations.sort(key=lambda found: (found["startTime"], found["id"]), reverse=True)

    def __call__(self, path, query, headers):
        if headers["Authorization"] != f"Basic {TOKEN}":
            return 401, {"message": f"invalid credentials: {headers['Authorization']}"}
        if path == "/api/public/projects":
            return 200, {
                "data": [{"id": "p1", "name": "shop", "organization": {"id": "o", "name": "o"}, "metadata": {}}]
            }
        if path != "/api/public/v2/observations":
            return 404, {"message": "not found"}
        self.queries.append(query)
        if answer := self.interfere(query):
            return answer
        start, end = (parse_time(query[key], key) for key in ("fromStartTime", "toStartTime"))
        found = [item for item in self.observations if start <= parse_time(item["startTime"], "") < end]
        cursor, size = query.get("cursor", "0"), min(self.page, int(query["limit"]))
        if cursor.startswith("empty"):
            return 200, {"data": [], "meta": {"cursor": cursor.removeprefix("empty")}}
        after, whole = int(cursor) + size, query.get("expandMetadata", "").split(",")
        data = [
            item
            | {
                "metadata": {
                    key: value if key in whole else str(value)[:200] for key, value in item["metadata"].items()
                }
            }
            for item in found[int(cursor) : after]
        ]
        return 200, {"data": data, "meta": {"cursor": f"{'empty' * (cursor == '0')}{after}"} if found[after:] else {}}
