"""OpenAI's Responses API. Items are told apart by their `type` alone: the SDK loads unknown ones as messages."""

from typing import Any, ClassVar

from otel_toolcheck.capture.apis.shapes import Api, Assembler, Reply, Side, definition, text_of
from otel_toolcheck.capture.values import Fields, fields, items, text
from otel_toolcheck.messages.billing import billing_of
from otel_toolcheck.messages.reading import qualified
from otel_toolcheck.messages.types import RequestPart, ResultPart

_RUN_BY_CLIENT = {"function_call", "custom_tool_call", "computer_call", "local_shell_call", "apply_patch_call"}
_WRITTEN_BY_MODEL = {"reasoning", "program", "compaction", "item_reference", "mcp_list_tools", "mcp_approval_request"}
_BUILT_IN_ARGUMENTS = ("action", "actions", "operation", "queries", "code")
_ENDINGS = {"response.completed", "response.incomplete", "response.failed"}
_ROLES: dict[Any, Side] = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}


class Responses(Api):
    attributes: ClassVar[dict[str, str]] = {"openai.api.type": "responses"}

    def history(self, body: Fields) -> list[Fields]:
        given = body.get("input")
        return [{"role": "user", "content": given}] if isinstance(given, str) else list(map(fields, items(given)))

    def system(self, body: Fields) -> str:
        return text_of(body.get("instructions"))

    def previous_reply(self, body: Fields) -> str | None:
        return text(body.get("previous_response_id"))

    def conversation(self, body: Fields) -> str | None:
        given = body.get("conversation")
        return (text(given) or text(fields(given).get("id"))) if given else None

    def side(self, message: Fields) -> Side:
        kind = text(message.get("type")) or "message"
        if kind == "message":
            return _ROLES.get(message.get("role"), "assistant")
        if kind == "additional_tools" or (kind == "configuration_update" and message.get("tools")):
            return "tools"
        if kind == "mcp_approval_response" or (kind.endswith("_output") and message.get("execution") != "server"):
            return "result"
        # Any other item steers the model, as compaction_trigger does. Taken for a reply, it would hide the results.
        return "assistant" if kind in _WRITTEN_BY_MODEL or kind.endswith(("_call", "_output")) else "system"

    def requests(self, message: Fields) -> list[RequestPart]:
        request = _request(message)
        return [request] if request else []

    def results(self, message: Fields) -> list[ResultPart]:
        if message.get("type") == "mcp_approval_response":
            return [ResultPart(text(message.get("approval_request_id")), approval=True)]
        failed = True if message.get("status") == "failed" else None
        return [ResultPart(_call_id(message), None, message.get("output"), failed)]

    def tools(self, body: Fields) -> Any:
        return body.get("tools") or (None if body.get("prompt") else [])

    def definitions(self, tool: Fields) -> list[dict[str, Any]] | None:
        kind = text(tool.get("type")) or "function"
        if kind == "namespace":
            members = [found for member in items(tool.get("tools")) for found in self.definitions(member) or ()]
            return [member | {"name": qualified(tool.get("name"), member["name"])} for member in members]
        if kind == "tool_search" and tool.get("execution") == "client":
            return None
        name = tool.get("name") or tool.get("server_label") or kind.split("_preview")[0].split("_20")[0]
        name = "computer" if name == "computer_use" and kind != "function" else name
        return [definition(kind, name, tool.get("description"), tool.get("parameters"))]

    def tool_choice(self, body: Fields) -> str | None:
        choice = body.get("tool_choice")
        if not choice or isinstance(choice, str):
            return text(choice)
        forced = fields(choice)
        return text(forced.get("name")) or text(forced.get("mode")) or "required"

    def reply(self, response: Fields) -> Reply:
        return _reply(response, list(map(fields, items(response.get("output")))))

    def assembler(self, keep_text: bool) -> Assembler:
        return _ResponsesAssembler()


def _call_id(item: Fields) -> str | None:
    return text(item.get("call_id")) or text(item.get("id"))


def _request(item: Fields) -> RequestPart | None:
    kind = text(item.get("type")) or ""
    if not kind.endswith("_call") and kind not in ("program", "mcp_approval_request"):
        return None
    name = qualified(item.get("namespace"), text(item.get("name")) or kind.removesuffix("_call"))
    arguments = item.get("arguments")
    if kind == "custom_tool_call":
        arguments = {"input": item.get("input")}
    elif arguments is None:
        arguments = {key: item[key] for key in _BUILT_IN_ARGUMENTS if item.get(key) is not None}
    paused = kind == "mcp_approval_request"
    if kind == "shell_call":
        on_server = fields(item.get("environment")).get("type") not in (None, "local")
    else:
        on_server = not (paused or kind in _RUN_BY_CLIENT or item.get("execution") == "client")
    return RequestPart(_call_id(item), name, arguments, on_server, paused, owner=text(item.get("server_label")))


def _reply(response: Fields, output: list[Fields]) -> Reply:
    status = text(response.get("status"))
    reply = Reply(text(response.get("id")), text(response.get("model")), finish_reason=status)
    reply.finished = status not in ("queued", "in_progress")
    outputs = {_call_id(item): item for item in output if str(item.get("type")).endswith("_output")}
    texts = []
    for item in output:
        if item.get("type") == "message":
            texts.append(text_of(item.get("content")))
        elif request := _request(item):
            reply.requests.append(request)
            request.on_server = request.on_server or request.id in outputs
            if request.on_server and (result := _server_result(request, outputs.get(request.id, item))):
                reply.results.append(result)
    reply.text = "\n".join(texts)
    reply.goes_on = not texts and not reply.requests and any(item.get("type") == "compaction" for item in output)
    if status == "failed":
        reply.error = text(fields(response.get("error")).get("code")) or status
    if usage := fields(response.get("usage")):
        reply.input_tokens, reply.output_tokens = usage.get("input_tokens"), usage.get("output_tokens")
        reply.billing = billing_of(response, usage, fields)
        actions = [fields(item.get("action")) for item in output if item.get("type") == "web_search_call"]
        # Counted here, since the arguments that tell a search from opening a page may not be recorded.
        if searches := sum(action.get("type", "search") == "search" for action in actions):
            reply.billing["web_searches"] = searches
        cache = fields(usage.get("input_tokens_details"))
        reply.cache_read_tokens, reply.cache_write_tokens = cache.get("cached_tokens"), cache.get("cache_write_tokens")
        reply.reasoning_tokens = fields(usage.get("output_tokens_details")).get("reasoning_tokens")
    return reply


def _server_result(request: RequestPart, item: Fields) -> ResultPart | None:
    status, error = item.get("status"), item.get("error")
    if item.get("type") == "program" and status is None:
        return None  # it waits for the calls that it made
    failed = True if error or status == "failed" else False if status in (None, "completed") else None
    content = error or item.get("output") or item.get("outputs") or item.get("results")
    return ResultPart(request.id, request.name, content, failed)


class _ResponsesAssembler(Assembler):
    def __init__(self) -> None:
        self._response: Fields = {"status": "in_progress"}
        self._done: list[tuple[int, Fields]] = []
        self._begun: dict[Any, Fields] = {}
        self._error: str | None = None

    def add(self, events: list[Any]) -> None:
        for event in events:
            kind = event.get("type") if type(event) is dict else None
            if kind == "response.output_item.added":
                self._begun[event.get("output_index")] = fields(event.get("item"))
            elif kind == "response.output_item.done":
                self._begun.pop(event.get("output_index"), None)
                self._done.append((event.get("output_index") or 0, fields(event.get("item"))))
            elif kind == "response.created":
                self._response = {**fields(event.get("response")), "status": "in_progress"}
            elif kind in _ENDINGS:
                self._response = {**fields(event.get("response")), "status": kind.removeprefix("response.")}
            elif kind == "error":
                self._error = text(event.get("code")) or "error"

    def reply(self) -> Reply:
        # Some compatible servers leave the closing event's output empty.
        closing = list(map(fields, items(self._response.get("output"))))
        reply = _reply(self._response, closing or [item for _, item in sorted(self._done, key=lambda done: done[0])])
        reply.error = reply.error or self._error
        if not reply.finished:
            for request in filter(None, map(_request, self._begun.values())):
                request.broken_off = True
                reply.requests.append(request)
        return reply
