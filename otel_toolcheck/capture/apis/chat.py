"""OpenAI's Chat Completions, and the endpoints that imitate it."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import msgspec

from otel_toolcheck.capture.apis.chat_chunks import Chunk, FunctionDelta, ToolCallDelta, lenient_chunk
from otel_toolcheck.capture.apis.shapes import Api, Assembler, Reply, Side, definition, text_of
from otel_toolcheck.capture.values import Fields, fields, from_json, items, text, to_json
from otel_toolcheck.messages.billing import billing_of
from otel_toolcheck.messages.types import RequestPart, ResultPart

_SIDES: dict[Any, Side] = {"user": "user", "assistant": "assistant", "tool": "result", "function": "result"}
_NO_FUNCTION = FunctionDelta()


class Chat(Api):
    attributes: ClassVar[dict[str, str]] = {"openai.api.type": "chat_completions"}

    def side(self, message: Fields) -> Side:
        return _SIDES.get(message.get("role"), "system")

    def requests(self, message: Fields) -> list[RequestPart]:
        found = []
        for call in map(fields, items(message.get("tool_calls"))):
            if custom := fields(call.get("custom")):
                name, arguments = custom.get("name"), {"input": custom.get("input")}
            else:
                function = fields(call.get("function"))
                name, arguments = function.get("name"), function.get("arguments")  # type: ignore[assignment]
            found.append(RequestPart(text(call.get("id")), text(name) or "", arguments))
        if not found and (legacy := fields(message.get("function_call"))):
            found.append(RequestPart(None, text(legacy.get("name")) or "", legacy.get("arguments")))
        return found

    def results(self, message: Fields) -> list[ResultPart]:
        return [ResultPart(text(message.get("tool_call_id")), text(message.get("name")), message.get("content"))]

    def tools(self, body: Fields) -> Any:
        return body.get("tools") or body.get("functions") or []

    def definitions(self, tool: Fields) -> list[dict[str, Any]]:
        kind = text(tool.get("type")) or "function"
        inner = fields(tool.get(kind)) or tool
        return [definition(kind, inner.get("name"), inner.get("description"), inner.get("parameters"))]

    def tool_choice(self, body: Fields) -> str | None:
        choice = body.get("tool_choice") or body.get("function_call")
        if not choice or isinstance(choice, str):
            return "required" if choice == "any" else text(choice)
        outer = fields(choice)
        inner = fields(outer.get(text(outer.get("type")) or "function")) or outer
        return text(inner.get("name")) or text(inner.get("mode"))

    def reply(self, response: Fields) -> Reply:
        reply = Reply(text(response.get("id")), text(response.get("model")), finished=True)
        if choices := items(response.get("choices")):
            choice = fields(choices[0])
            message = fields(choice.get("message"))
            reply.text = text_of(message.get("content")) or text(message.get("refusal")) or ""
            reply.requests = self.requests(message)
            reply.finish_reason = text(choice.get("finish_reason"))
        else:  # gateways report a failure upstream in a 200
            reply.error = _error(response.get("error")) or "no_choices"
        _count_tokens(reply, response.get("usage"), response.get("service_tier"))
        return reply

    def assembler(self, keep_text: bool) -> Assembler:
        return _ChatAssembler(keep_text)


def _error(error: Any) -> str | None:
    return str(fields(error).get("type") or fields(error).get("code") or "error") if error else None


def _count_tokens(reply: Reply, usage: Any, service_tier: Any) -> None:
    if counts := fields(usage):
        reply.billing = billing_of({"service_tier": service_tier}, counts, fields)
        reply.input_tokens = counts.get("prompt_tokens")
        reply.output_tokens = counts.get("completion_tokens")
        cache = fields(counts.get("prompt_tokens_details"))
        reply.cache_read_tokens = cache.get("cached_tokens")
        reply.cache_write_tokens = cache.get("cache_write_tokens")
        reply.reasoning_tokens = fields(counts.get("completion_tokens_details")).get("reasoning_tokens")


@dataclass(slots=True)
class _PartialCall:
    id: str | None = None
    name: str = ""
    custom: bool = False
    pieces: list[str] = field(default_factory=list)

    def has_whole_arguments(self) -> bool:
        if not self.pieces or not self.pieces[-1].rstrip().endswith("}"):
            return False
        try:
            from_json("".join(self.pieces))
        except ValueError:
            return False
        return True


class _ChatAssembler(Assembler):
    decoder = msgspec.json.Decoder(Chunk)

    def __init__(self, keep_text: bool) -> None:
        self._keep_text = keep_text
        self._service_tier: Any = None
        self._reply = Reply()
        self._text: list[str] = []
        self._drafts: list[_PartialCall] = []
        self._at_index: dict[Any, _PartialCall] = {}
        self._repeats_names = False

    def add(self, events: list[Any]) -> None:
        reply = self._reply
        for chunk in events:
            if type(chunk) is not Chunk:
                if type(chunk) is not dict:
                    reply.finished = reply.finished or chunk == "[DONE]"
                    continue
                chunk = lenient_chunk(chunk)
            if reply.id is None:
                reply.id, reply.model = text(chunk.id), text(chunk.model) or reply.model
            self._service_tier = chunk.service_tier or self._service_tier
            if chunk.usage or chunk.x_groq:
                _count_tokens(reply, chunk.usage or fields(chunk.x_groq).get("usage"), self._service_tier)
            if chunk.error:
                reply.error = _error(chunk.error)
            for choice in chunk.choices or ():
                if choice.index:
                    continue
                if delta := choice.delta:
                    if delta.tool_calls:
                        for fragment in delta.tool_calls:
                            self._add_fragment(fragment)
                    elif delta.function_call and delta.function_call != _NO_FUNCTION:
                        self._add_fragment(ToolCallDelta(function=delta.function_call))
                    if self._keep_text:
                        self._text.append(text_of(delta.content or delta.refusal))
                if choice.finish_reason:
                    reply.finish_reason, reply.finished = text(choice.finish_reason), True

    def _add_fragment(self, fragment: ToolCallDelta) -> None:
        function = fragment.function
        if function and type(function.arguments) is str and not (fragment.id or function.name or fragment.custom):  # noqa: SIM102
            if begun := self._at_index.get(fragment.index):  # nearly all only carry on with the arguments
                if function.arguments:
                    begun.pieces.append(function.arguments)
                return
        custom = fragment.custom if fragment.custom and fragment.custom != _NO_FUNCTION else None
        inner = custom or fragment.function or _NO_FUNCTION
        call_id, name, index = fragment.id, inner.name, fragment.index
        piece = inner.input if custom else inner.arguments
        if piece is not None and type(piece) is not str:
            piece = to_json(piece)
        draft = self._at_index.get(index)
        if draft is None or call_id or name:
            draft = self._at_index[index] = self._draft_for(draft, index, text(call_id), text(name), piece)
            draft.id = draft.id or text(call_id)
            draft.custom = draft.custom or bool(custom)
            if isinstance(name, str) and name != draft.name:
                draft.name += name
        if piece:
            draft.pieces.append(piece)

    def _draft_for(
        self, draft: _PartialCall | None, index: Any, call_id: str | None, name: str | None, piece: str | None
    ) -> _PartialCall:
        """The call that a fragment belongs to. Some providers never advance the index, or repeat the id and name."""
        if draft is None and index is None and self._drafts:
            draft = self._drafts[-1]
        if draft and call_id and draft.id and call_id != draft.id:
            known = next((other for other in reversed(self._drafts) if other.id == call_id), None)
            draft = known if known or name else draft  # an unknown id with no name is not a new call
        if draft and name and draft.name:
            opens = name != draft.name or not self._repeats_names or (piece or "").lstrip().startswith("{")
            if opens and draft.has_whole_arguments() and (piece or not call_id or name != draft.name):
                draft = None
            elif name == draft.name:
                self._repeats_names = True
        if draft is None:
            draft = _PartialCall()
            self._drafts.append(draft)
        return draft

    def reply(self) -> Reply:
        reply = self._reply
        reply.text = "".join(self._text)
        reply.requests = []
        for draft in self._drafts:
            written = "".join(draft.pieces)
            request = RequestPart(draft.id, draft.name, {"input": written} if draft.custom else written)
            request.broken_off = not reply.finished and not draft.has_whole_arguments()
            reply.requests.append(request)
        return reply
