"""Amazon Bedrock's Converse API."""

from typing import Any

from otel_toolcheck.capture.apis.shapes import Api, Assembler, Reply, Side, definition, text_of
from otel_toolcheck.capture.values import Fields, fields, items, text
from otel_toolcheck.messages.types import RequestPart, ResultPart

_INPUT_COUNTS = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")


class Converse(Api):
    def system(self, body: Fields) -> str:
        return text_of(body.get("system"))

    def side(self, message: Fields) -> Side:
        role = message.get("role")
        if role == "assistant":
            return "assistant"
        return "result" if _blocks(message, "toolResult") else "user" if role == "user" else "system"

    def requests(self, message: Fields) -> list[RequestPart]:
        return [_request(use) for use in _blocks(message, "toolUse")]

    def results(self, message: Fields) -> list[ResultPart]:
        return [_result(result) for result in _blocks(message, "toolResult")]

    def tools(self, body: Fields) -> Any:
        if "promptVariables" in body or ":prompt/" in str(body.get("model")):  # a stored prompt has its own
            return None
        return fields(body.get("toolConfig")).get("tools") or []

    def definitions(self, tool: Fields) -> list[dict[str, Any]]:
        if spec := fields(tool.get("toolSpec")):
            schema = fields(spec.get("inputSchema")).get("json")
            return [definition("function", spec.get("name"), spec.get("description"), schema)]
        name = text(fields(tool.get("systemTool")).get("name"))
        return [definition(name, name)] if name else []  # a cache point is no tool

    def tool_choice(self, body: Fields) -> str | None:
        choice = fields(fields(body.get("toolConfig")).get("toolChoice"))
        forced = text(fields(choice.get("tool")).get("name"))
        return "required" if "any" in choice else forced or next(iter(choice), None)

    def reply(self, response: Fields) -> Reply:
        message = fields(fields(response.get("output")).get("message"))
        reply = Reply(text=text_of(message.get("content")), finished=True)
        reply.id = text(fields(response.get("ResponseMetadata")).get("RequestId"))
        reply.requests, reply.results = self.requests(message), self.results(message)
        reply.finish_reason = text(response.get("stopReason"))
        _count_tokens(reply, fields(response.get("usage")))
        return reply

    def assembler(self, keep_text: bool) -> Assembler:
        return _ConverseAssembler(keep_text)


def _blocks(message: Fields, kind: str) -> list[Fields]:
    return [found for block in items(message.get("content")) if (found := fields(fields(block).get(kind)))]


def _request(use: Fields) -> RequestPart:
    on_server = use.get("type") == "server_tool_use"
    return RequestPart(text(use.get("toolUseId")), text(use.get("name")) or "", use.get("input"), on_server=on_server)


def _result(result: Fields) -> ResultPart:
    content = result.get("content")
    values = [block["json"] for block in map(fields, items(content)) if "json" in block]
    failed = {"error": True, "success": False}.get(str(result.get("status")))
    return ResultPart(text(result.get("toolUseId")), None, values[0] if len(values) == 1 else content, failed)


def _count_tokens(reply: Reply, usage: Fields) -> None:
    if counts := [count for key in _INPUT_COUNTS if type(count := usage.get(key)) is int]:
        reply.input_tokens = sum(counts)  # inputTokens leaves out the cached ones
    reply.output_tokens = usage.get("outputTokens")
    reply.cache_read_tokens = usage.get("cacheReadInputTokens")
    reply.cache_write_tokens = usage.get("cacheWriteInputTokens")


class _ConverseAssembler(Assembler):
    """Each event is a map from its type to its payload, as botocore gives it."""

    def __init__(self, keep_text: bool) -> None:
        self._keep_text = keep_text
        self._reply = Reply()
        self._text: list[str] = []
        self._uses: list[tuple[Fields, list[str]]] = []
        self._open: dict[Any, list[str]] = {}

    def add(self, events: list[Any]) -> None:
        reply = self._reply
        for event in events:
            for kind, value in fields(event).items():
                payload = fields(value)
                index = payload.get("contentBlockIndex")
                if kind == "contentBlockDelta":
                    delta = fields(payload.get("delta"))
                    if (piece := text(fields(delta.get("toolUse")).get("input"))) and index in self._open:
                        self._open[index].append(piece)
                    elif self._keep_text:
                        self._text.append(text(delta.get("text")) or "")
                elif kind == "contentBlockStart":
                    start = fields(payload.get("start"))
                    if use := fields(start.get("toolUse")):
                        self._open[index] = []
                        self._uses.append((use, self._open[index]))
                    elif result := fields(start.get("toolResult")):
                        reply.results.append(_result(result))
                elif kind == "contentBlockStop":
                    self._open.pop(index, None)
                elif kind == "messageStop":
                    reply.finish_reason, reply.finished = text(payload.get("stopReason")), True
                elif kind == "metadata":
                    _count_tokens(reply, fields(payload.get("usage")))
                elif kind == "error":
                    reply.error = text(value) or "error"

    def reply(self) -> Reply:
        reply = self._reply
        reply.text = "".join(self._text)
        reply.requests = []
        for use, pieces in self._uses:
            request = _request({**use, "input": "".join(pieces)})
            request.broken_off = not reply.finished and any(pieces is other for other in self._open.values())
            reply.requests.append(request)
        return reply
