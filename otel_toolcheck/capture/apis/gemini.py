"""Gemini's generateContent, on the Gemini API and Vertex AI.

The API takes keys in camelCase or snake_case, and google-genai sends a mix of the two.
"""

import re
from typing import Any

from otel_toolcheck.capture.apis.shapes import Api, Assembler, Reply, Side, definition, text_of
from otel_toolcheck.capture.values import Fields, fields, items, plain, snapshot, text
from otel_toolcheck.messages.types import RequestPart, ResultPart

_CAPITAL = re.compile(r"[A-Z]")
_PATH_STEP = re.compile(r"\.([^.\[]+)|\[(\d+)\]|\['([^']*)'\]")
_CHOICES = {"AUTO": "auto", "VALIDATED": "auto", "NONE": "none", "ANY": "required"}
_FINISH_REASONS = {"stop": "stop", "max_tokens": "length", "safety": "content_filter"}
_SCHEMA_NAMES = {"any_of": "anyOf", "ref": "$ref", "defs": "$defs"}


class Gemini(Api):
    def history(self, body: Fields) -> list[Fields]:
        """With the parts under `content`, as the other APIs have them, and without the model's thoughts."""
        return [
            {"role": content.get("role"), "content": _parts(content)}
            for content in map(fields, items(body.get("contents")))
        ]

    def resumes(self, body: Fields) -> bool:
        return bool(body.get("continuationToken"))

    def system(self, body: Fields) -> str:
        return text_of(_parts(fields(body.get("systemInstruction"))))

    def side(self, message: Fields) -> Side:
        # By the parts first: clients differ in the role that they give to a result.
        if any(_get(part, "functionResponse") for part in message["content"]):
            return "result"
        return "assistant" if message["role"] == "model" else "user"

    def requests(self, message: Fields) -> list[RequestPart]:
        return [_request(call) for part in message["content"] if (call := fields(_get(part, "functionCall")))]

    def results(self, message: Fields) -> list[ResultPart]:
        return [_result(found) for part in message["content"] if (found := fields(_get(part, "functionResponse")))]

    def tools(self, body: Fields) -> Any:
        return body.get("tools") or (None if body.get("cachedContent") else [])

    def definitions(self, tool: Fields) -> list[dict[str, Any]] | None:
        if _get(tool, "mcpServers"):
            return None
        found = []
        for key, value in tool.items():
            if (kind := _snake_case(key)) != "function_declarations":
                found.append(definition(kind, kind))
                continue
            for function in map(fields, items(value)):
                schema = _get(function, "parametersJsonSchema") or _json_schema(function.get("parameters"))
                found.append(definition("function", function.get("name"), function.get("description"), schema))
        return found

    def tool_choice(self, body: Fields) -> str | None:
        config = fields(_get(fields(body.get("toolConfig")), "functionCallingConfig"))
        choice = _CHOICES.get(str(plain(config.get("mode"))).upper())
        allowed = items(_get(config, "allowedFunctionNames"))
        return text(allowed[0]) if choice == "required" and len(allowed) == 1 else choice

    def reply(self, response: Fields) -> Reply:
        assembler = _GeminiAssembler(keep_text=True)
        assembler.add([response])
        reply = assembler.reply()
        reply.finished = reply.finished or bool(response.get("candidates"))
        return reply

    def assembler(self, keep_text: bool) -> Assembler:
        return _GeminiAssembler(keep_text)


def _snake_case(key: str) -> str:
    return _CAPITAL.sub(lambda capital: f"_{capital[0].lower()}", key)


def _get(found: Fields, key: str) -> Any:
    return found[key] if key in found else found.get(_snake_case(key))


def _parts(content: Fields) -> list[Fields]:
    return [part for part in map(fields, items(content.get("parts"))) if not (part.get("thought") and "text" in part)]


def _request(call: Fields) -> RequestPart:
    return RequestPart(text(call.get("id")), text(call.get("name")) or "", call.get("args") or {})


def _result(result: Fields) -> ResultPart:
    """A response is always a map. Clients put a failure under `error`, and a plain value under one of these keys."""
    content = response = fields(result.get("response"))
    if len(response) == 1 and response.keys() <= {"result", "output", "return_value"}:
        (content,) = response.values()
    failed = True if response.get("error") else None
    return ResultPart(text(result.get("id")), text(result.get("name")), content, failed)


def _json_schema(schema: Any) -> Any:
    """Gemini's own kind of schema, with types in capitals and `nullable`, as JSON Schema."""
    if not isinstance(schema, dict):
        return schema
    converted: dict[str, Any] = {}
    for key, value in schema.items():
        name = _SCHEMA_NAMES.get(key) or re.sub(r"_(.)", lambda letter: letter[1].upper(), key)
        if name in ("properties", "$defs"):
            value = {field: _json_schema(inner) for field, inner in fields(value).items()}
        elif name == "anyOf":
            value = [_json_schema(inner) for inner in items(value)]
        elif name in ("items", "additionalProperties"):
            value = _json_schema(value)
        elif name == "$ref":
            value = str(value).replace("#/defs/", "#/$defs/")
        elif name == "type":
            value = str(value).lower()
        elif name.startswith(("min", "max")) and isinstance(value, str) and value.isdecimal():  # counts come as text
            value = int(value)
        converted[name] = value
    if converted.get("type") == "type_unspecified":
        del converted["type"]
    if converted.get("type") in ("integer", "number"):  # their choices are written as text
        converted.pop("enum", None)
    if converted.pop("nullable", False):
        definitions = {"$defs": converted.pop("$defs")} if "$defs" in converted else {}
        return {"anyOf": [converted, {"type": "null"}], **definitions}
    return converted


def _add_argument(arguments: dict[str, Any], piece: Fields) -> None:
    """Vertex can stream arguments as values at JSON paths, and a string in several pieces."""
    steps = [int(index) if index else key or quoted for key, index, quoted in _PATH_STEP.findall(piece["jsonPath"])]
    holder: Any = arguments
    for place, step in enumerate(steps, 1):
        empty: Any = None if place == len(steps) else [] if isinstance(steps[place], int) else {}
        if isinstance(holder, dict):
            holder.setdefault(step, empty)
        elif step == len(holder):
            holder.append(empty)
        if place < len(steps):
            holder = holder[step]
        elif "stringValue" in piece:
            holder[step] = (holder[step] or "") + piece["stringValue"]
        else:
            holder[step] = piece.get("numberValue", piece.get("boolValue"))


class _GeminiAssembler(Assembler):
    def __init__(self, keep_text: bool) -> None:
        self._keep_text = keep_text
        self._reply = Reply()
        self._text: list[str] = []
        self._requests: list[RequestPart] = []
        self._queries: list[Any] = []
        self._code_id: str | None = None

    def add(self, events: list[Any]) -> None:
        reply = self._reply
        for event in map(fields, events):
            reply.id = reply.id or text(event.get("responseId"))
            reply.model = reply.model or text(event.get("modelVersion"))
            if blocked := text(fields(event.get("promptFeedback")).get("blockReason")):
                reply.error = blocked
            if usage := fields(event.get("usageMetadata")):
                reply.input_tokens = _total(usage, "promptTokenCount", "toolUsePromptTokenCount")
                reply.output_tokens = _total(usage, "candidatesTokenCount", "thoughtsTokenCount")
                reply.cache_read_tokens = usage.get("cachedContentTokenCount")
                reply.reasoning_tokens = usage.get("thoughtsTokenCount")
            for candidate in map(fields, items(event.get("candidates"))):
                if not candidate.get("index"):
                    self._add_candidate(candidate)

    def _add_candidate(self, candidate: Fields) -> None:
        reply = self._reply
        for part in _parts(fields(candidate.get("content"))):
            if "functionCall" in part:
                self._add_call(fields(part["functionCall"]))
            elif code := fields(part.get("executableCode")):
                self._code_id = text(code.get("id")) or f"code-{reply.id}-{len(self._requests)}"  # to pair its result
                self._requests.append(RequestPart(self._code_id, "code_execution", dict(code), on_server=True))
            elif ran := fields(part.get("codeExecutionResult")):
                failed = ran.get("outcome") != "OUTCOME_OK"
                reply.results.append(ResultPart(self._code_id, "code_execution", ran.get("output"), failed))
            elif self._keep_text:
                self._text.append(text(part.get("text")) or "")
        self._queries = list(items(fields(candidate.get("groundingMetadata")).get("webSearchQueries"))) or self._queries
        if reason := text(candidate.get("finishReason")):
            reply.finish_reason, reply.finished = _FINISH_REASONS.get(reason.lower(), reason.lower()), True
            reply.goes_on = reason != "STOP" and bool(candidate.get("continuationToken"))

    def _add_call(self, call: Fields) -> None:
        if not (self._requests and self._requests[-1].broken_off):
            self._requests.append(_request(call))
        request = self._requests[-1]
        for piece in items(call.get("partialArgs")):
            _add_argument(request.arguments, fields(piece))
        request.broken_off = call.get("willContinue") is True

    def reply(self) -> Reply:
        reply = self._reply
        reply.text = "".join(self._text)
        search = RequestPart(
            f"search-{reply.id}", "google_search", {"queries": snapshot(self._queries)}, on_server=True
        )
        reply.requests = [search, *self._requests] if self._queries else list(self._requests)
        return reply


def _total(usage: Fields, *keys: str) -> int | None:
    counts = [count for key in keys if type(count := usage.get(key)) is int]
    return sum(counts) if counts else None
