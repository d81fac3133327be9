"""Anthropic's Messages API."""

from typing import Any

from otel_toolcheck.capture.apis.shapes import Api, Assembler, Reply, Side, definition, text_of
from otel_toolcheck.capture.values import Fields, fields, items, text
from otel_toolcheck.messages.billing import billing_of
from otel_toolcheck.messages.types import RequestPart, ResultPart

_REQUESTS = {"tool_use", "server_tool_use", "mcp_tool_use"}
_TOOL_CHANGES = {"tool_addition", "tool_removal"}
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Messages(Api):
    def system(self, body: Fields) -> str:
        return text_of(body.get("system"))

    def previous_reply(self, body: Fields) -> str | None:
        return text(fields(body.get("thread")).get("previous_message_id"))

    def resumes(self, body: Fields) -> bool:
        return bool(text(fields(body.get("resumption") or None).get("token")))

    def side(self, message: Fields) -> Side:
        role = message.get("role")
        if role == "assistant":
            return "assistant"
        for block in items(message.get("content")):
            kind = fields(block).get("type")
            if kind == "tool_result":
                return "result"
            if kind in _TOOL_CHANGES:
                return "tools"
        return "user" if role == "user" else "system"

    def requests(self, message: Fields) -> list[RequestPart]:
        return [_request(block) for block in _blocks(message) if block.get("type") in _REQUESTS]

    def results(self, message: Fields) -> list[ResultPart]:
        results = []
        for block in _blocks(message):
            if block.get("type") == "tool_result":
                failed = block.get("is_error")
                failed = failed if isinstance(failed, bool) else None
                results.append(ResultPart(text(block.get("tool_use_id")), None, block.get("content"), failed))
        return results

    def tools(self, body: Fields) -> Any:
        return body.get("tools") or (None if self.previous_reply(body) else [])

    def definitions(self, tool: Fields) -> list[dict[str, Any]] | None:
        kind = text(tool.get("type")) or "custom"
        if "toolset" in kind and kind != "mcp_toolset":
            return None
        name = tool.get("name") or tool.get("mcp_server_name")
        kind = "function" if kind == "custom" else kind
        return [definition(kind, name, tool.get("description"), tool.get("input_schema"))]

    def tool_choice(self, body: Fields) -> str | None:
        choice = fields(body.get("tool_choice") or None)
        return "required" if choice.get("type") == "any" else text(choice.get("name")) or text(choice.get("type"))

    def reply(self, response: Fields) -> Reply:
        reply = _reply(response, _blocks(response), fields(response.get("usage")))
        reply.finished = True
        return reply

    def assembler(self, keep_text: bool) -> Assembler:
        return _MessagesAssembler(keep_text)


def _blocks(message: Fields) -> list[Fields]:
    return list(map(fields, items(message.get("content"))))


def _request(block: Fields) -> RequestPart:
    return RequestPart(
        text(block.get("id")),
        text(block.get("name")) or "",
        block.get("input"),
        on_server=block.get("type") != "tool_use",
        broken_off=block.get("broken_off") is True,
        owner=text(block.get("server_name")) or text(block.get("toolset_name")),
    )


def _reply(message: Fields, blocks: list[Fields], usage: Fields) -> Reply:
    reason = text(message.get("stop_reason"))
    reply = Reply(text(message.get("id")), text(message.get("model")), finish_reason=reason)
    resumable = text(fields(fields(message.get("stop_details")).get("resumption")).get("token"))
    reply.goes_on = bool(resumable) or reason in ("pause_turn", "compaction", "server_timeout")
    for block in blocks:
        kind = text(block.get("type")) or ""
        if kind == "text":
            reply.text += text(block.get("text")) or ""
        elif kind in _REQUESTS:
            reply.requests.append(_request(block))
        elif kind.endswith("_tool_result"):
            content = block.get("content")
            failed = block.get("is_error") is True or str(fields(content).get("type")).endswith("_error")
            reply.results.append(ResultPart(text(block.get("tool_use_id")), None, content, failed))
    if usage:
        # The totals leave out what compaction cost.
        parts = [
            usage,
            *(part for part in map(fields, items(usage.get("iterations"))) if part.get("type") == "compaction"),
        ]
        reply.input_tokens = _total(parts, *_INPUT_COUNTS)
        reply.billing = billing_of(message, usage, fields)
        reply.output_tokens = _total(parts, "output_tokens")
        reply.cache_read_tokens = _total(parts, "cache_read_input_tokens")
        reply.cache_write_tokens = _total(parts, "cache_creation_input_tokens")
    return reply


def _total(parts: list[Fields], *keys: str) -> int | None:
    counts = [count for part in parts for key in keys if type(count := part.get(key)) is int]
    return sum(counts) if counts else None


class _MessagesAssembler(Assembler):
    def __init__(self, keep_text: bool) -> None:
        self._keep_text = keep_text
        self._message: dict[str, Any] = {}
        self._usage: dict[str, Any] = {}
        self._blocks: list[tuple[Fields, list[str]]] = []
        self._open: dict[Any, tuple[Fields, list[str]]] = {}
        self._stopped = False
        self._error: str | None = None

    def add(self, events: list[Any]) -> None:
        for event in events:
            kind = event.get("type") if type(event) is dict else None
            if kind == "content_block_delta":
                delta = event.get("delta") or {}
                piece = delta.get("partial_json") or (self._keep_text and delta.get("text"))
                if piece and not (event.get("replayed") or delta.get("replayed")):  # noqa: SIM102
                    if block := self._open.get(event.get("index")):
                        block[1].append(piece)
            elif kind == "content_block_start":
                block = self._open[event.get("index")] = (fields(event.get("content_block")), [])
                self._blocks.append(block)
            elif kind == "content_block_stop":
                block = self._open.pop(event.get("index"), None)
                if event.get("incomplete"):  # the call is withdrawn
                    self._blocks = [other for other in self._blocks if other is not block]
            elif kind == "message_start":
                self._message = dict(fields(event.get("message")))
                self._blocks += [(block, []) for block in _blocks(self._message)]
                self._count(self._message.get("usage"))
            elif kind == "message_delta":
                self._message |= {key: fields(event.get("delta")).get(key) for key in ("stop_reason", "stop_details")}
                self._count(event.get("usage"))
            elif kind == "message_stop":
                self._stopped = True
            elif kind == "error":
                self._error = text(fields(event.get("error")).get("type")) or "error"

    def _count(self, usage: Any) -> None:
        """Counts are cumulative: a later one replaces an earlier."""
        self._usage.update((key, value) for key, value in fields(usage).items() if value is not None)

    def reply(self) -> Reply:
        finished = self._stopped or bool(self._message.get("stop_reason"))
        unfinished = () if finished else [id(block) for block in self._open.values()]
        blocks: list[Fields] = []
        for block in self._blocks:
            start, joined = block[0], "".join(block[1])
            if start.get("type") == "text":
                blocks.append({"type": "text", "text": (text(start.get("text")) or "") + joined})
            else:
                blocks.append({**start, "input": joined or start.get("input"), "broken_off": id(block) in unfinished})
        reply = _reply(self._message, blocks, self._usage)
        reply.finished, reply.error = finished, self._error
        return reply
