"""One message, in the shape of any model API or framework, read as text, requests and results.

The shape is told from the message itself. capture/apis/ reads a known API's live objects into the same types, and
tests/messages holds both to the same examples.
"""

from typing import Any

from otel_toolcheck.messages.types import Message, RequestPart, ResultPart
from otel_toolcheck.messages.values import ArgsState, canonical, first, flag, mapping, requested_arguments, text

ROLES = {"ai": "assistant", "model": "assistant", "human": "user", "developer": "system", "function": "tool"}
_REQUESTS = {"tool_call", "tool_use", "tool-call", "function_call", "function", "custom_tool_call", "custom"}
_SERVER_REQUESTS = {"server_tool_call", "server_tool_use", "mcp_tool_use", "mcp_call"}
_RESULTS = {"tool_call_response", "tool_result", "tool-result", "tool-error", "server_tool_call_response"}
_TEXTS = {"text", "input_text", "output_text", "refusal"}
_THOUGHTS = {"reasoning", "thinking", "redacted_thinking", "compaction"}
# Built-in tools of the Responses API that the application runs. The provider runs the other *_call items.
_CLIENT_BUILT_INS = {"computer_call", "local_shell_call", "shell_call", "apply_patch_call"}


def role_of(message: dict[str, Any]) -> str:
    """The role that read_message would give, without reading the content."""
    role = message.get("role")
    if role is None:
        kind = message.get("type")
        if kind == "constructor" and isinstance(message.get("id"), list) and message["id"]:
            kind = str(message["id"][-1]).removesuffix("Chunk").removesuffix("Message")
        # Items of the Responses API have a type and no role.
        kind = str(kind).lower()
        role = kind if kind in ("ai", "human", "system", "tool") else "tool" if kind.endswith("_output") else "ai"
    elif type(role) is not str:
        return "user"
    return ROLES.get(role, role)


def read_message(raw: dict[str, Any]) -> Message:
    """Read a message, or a lone part such as a Responses item, from plain JSON. Unknown parts are skipped."""
    message = Message(role_of(raw))
    if "role" not in raw:
        inner = first(raw, "kwargs", "data")  # LangChain's two serialisations
        if isinstance(inner, dict):
            raw = inner
        elif "parts" not in raw and "content" not in raw and "tool_calls" not in raw:
            _read_part(raw, message)
            return message
    content = raw["parts"] if raw.get("parts") is not None else raw.get("content")
    if isinstance(content, list):
        for part in content:
            if isinstance(part, dict):
                _read_part(part, message)
            else:
                _read_text(part, message)
    elif message.role != "tool" and (content or message.role != "assistant"):
        _read_text(content, message)
    if message.role == "tool" and not message.results:
        failed = raw["status"] == "error" if "status" in raw else None
        message.results.append(
            ResultPart(text(first(raw, "tool_call_id", "id")), text(raw.get("name")), content, failed)
        )
        message.ends_in_result = True
    elif not message.requests and "parts" not in raw:
        _read_listed_requests(raw, message)
    return message


def arguments_of(request: RequestPart) -> tuple[str | None, ArgsState]:
    """A request's arguments as canonical JSON, and how much of them was recorded."""
    return (canonical(request.arguments), "whole") if request.free_text else requested_arguments(request.arguments)


def qualified(namespace: Any, name: str) -> str:
    """A tool's name, with its namespace if it has one."""
    return f"{namespace}.{name}" if text(namespace) and namespace != name else name


def _read_listed_requests(raw: dict[str, Any], message: Message) -> None:
    for key in ("tool_calls", "invalid_tool_calls"):
        listed = raw.get(key)
        for call in listed if isinstance(listed, list) else ():
            if isinstance(call, dict):
                _add_request(call, message)
    if isinstance(legacy := raw.get("function_call"), dict) and not message.requests:
        _add_request(legacy, message)
        message.first_request_only = bool(message.requests)


def _read_text(content: Any, message: Message) -> None:
    message.has_content, message.ends_in_result = True, False
    if written := text(content):
        message.texts.append(written)
    elif content and isinstance(content, str):
        message.masked = True


def _read_part(part: dict[str, Any], message: Message) -> None:
    kind = part.get("type")
    if type(kind) is not str:
        _read_keyed_part(part, message)
    elif kind in _REQUESTS:
        _add_request(part, message, server=part.get("providerExecuted") is True)
    elif kind in _TEXTS:
        _read_text(first(part, "content", "text", "refusal"), message)
    elif kind in _RESULTS or kind.endswith(("_tool_result", "_call_output")):
        _add_result(part, message)
    elif kind in _SERVER_REQUESTS:
        _add_request(part, message, server=True)
    elif kind == "mcp_approval_request":
        _add_request({**part, "paused": True}, message)
    elif kind.endswith("_call"):
        built_in = {**part, "name": kind.removesuffix("_call"), "arguments": first(part, "action", "operation")}
        hosted = mapping(part.get("environment")).get("type") not in (None, "local")
        _add_request(built_in, message, server=hosted or kind not in _CLIENT_BUILT_INS)
    elif kind not in _THOUGHTS and message.role == "user":
        _read_text(None, message)


def _read_keyed_part(part: dict[str, Any], message: Message) -> None:
    """Gemini and Bedrock name a part's kind by its key."""
    if isinstance(call := first(part, "function_call", "functionCall", "toolUse"), dict):
        _add_request(call, message)
    elif isinstance(result := first(part, "function_response", "functionResponse", "toolResult"), dict):
        _add_result(result, message)
    elif "text" in part and not part.get("thought"):
        _read_text(part["text"], message)


def _add_request(part: dict[str, Any], message: Message, *, server: bool = False) -> None:
    call = part
    if "name" not in part:
        call = mapping(first(part, "function", "custom")) or part
    name = text(call.get("name") or call.get("toolName"))
    if name is None:
        return
    name = qualified(call.get("namespace") or part.get("namespace"), name)
    call_id = part.get("call_id") or part.get("id") or first(part, "toolCallId", "toolUseId")
    written = call["arguments"] if "arguments" in call else first(call, "input", "args")
    if server and written is None:
        details = mapping(part.get("server_tool_call"))
        written = first(details, "arguments", "input") or {k: v for k, v in details.items() if k != "type"} or None
    request = RequestPart(text(call_id), name, written, server)
    request.free_text = part.get("type") in ("custom", "custom_tool_call") and isinstance(written, str)
    if "paused" in part:
        request.paused = flag(part["paused"])
    if server and (part.get("error") or part.get("status") == "failed"):
        request.is_error = True
    message.requests.append(request)


def _add_result(part: dict[str, Any], message: Message) -> None:
    value = first(part, "response", "result", "content", "output", "server_tool_call_response")
    failed = first(part, "is_error", "isError")
    if part.get("status") in ("success", "error"):
        failed = part["status"] == "error"
    if isinstance(value, dict) and isinstance(kind := value.get("type"), str):
        if "toolCallId" in part and "value" in value:
            value, failed = value["value"], kind.startswith("error")
        elif kind.endswith("_tool_result_error"):
            failed = True
    call_id = text(first(part, "call_id", "tool_use_id", "toolCallId", "toolUseId", "tool_call_id", "id"))
    result = ResultPart(call_id, text(first(part, "name", "toolName")), value, None if failed is None else flag(failed))
    result.not_run, result.refused = "not_run" in part, "refused" in part
    message.results.append(result)
    message.ends_in_result = True
