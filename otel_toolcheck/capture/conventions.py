"""A call's input and output as the GenAI conventions write them, to the depth that the capture level allows."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from otel_toolcheck.capture.apis.prompt import Prompt
from otel_toolcheck.capture.apis.shapes import Reply, text_of
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.recorded import NewMessages
from otel_toolcheck.capture.values import Policy, parse_arguments, plain, snapshot, to_json
from otel_toolcheck.messages.failures import reports_error, reports_not_run, reports_refusal
from otel_toolcheck.messages.types import RequestPart, ResultPart
from otel_toolcheck.messages.user import bounded
from otel_toolcheck.names import CUT

Part = dict[str, Any]

# Of the history at level "all", the newest messages that fit in this many characters.
MAX_HISTORY = 262_144

_MOST_BLOCKS = 16
_FINISH_REASONS = {
    "tool_calls": "tool_call",
    "function_call": "tool_call",
    "tool_use": "tool_call",
    "end_turn": "stop",
    "stop_sequence": "stop",
    "completed": "stop",
    "max_tokens": "length",
    "incomplete": "length",
}


def input_messages(prompt: Prompt, results: list[ResultPart], policy: Policy, new: NewMessages | None) -> str:
    """`results` are those that this call sends for the first time. With no `new`, no older message is written."""
    parts = [_result_part(result, policy, prompt.echoes) for result in results if not result.approval]
    tail: list[Any] = [{"role": "tool", "parts": parts}] if parts else []
    places = [i for i in range(prompt.tail, len(prompt.sides)) if prompt.sides[i] == "user" or prompt.is_remark(i)]
    for index, part in zip(places, _user_parts(prompt, places, policy), strict=True):
        if prompt.sides[index] == "user":
            tail.append({"role": "user", "parts": [part]})
        elif parts:  # before the results, since an input that ends in a result goes on with its run
            tail[0]["role"] = "user"
            parts.insert(sum(earlier["type"] == "text" for earlier in parts), part)
    return _history(prompt, new, {result.id for result in results}, tail, policy) if new else to_json(tail)


def _user_parts(prompt: Prompt, places: list[int], policy: Policy) -> list[Part]:
    if policy.content or not policy.questions or not places:
        return [_text_part(text_of(prompt.history[index].get("content")), policy) for index in places]
    # Text that may be a tool's result is left out: that result was not asked for.
    said = prompt.said(prompt.reply_start(), len(prompt.sides))
    return [{"type": "text", "content": policy.keep_question(text)} if text else {"type": "text"} for text in said]


def earlier_messages(prompt: Prompt, policy: Policy) -> str | None:
    """What the user said before the model's last reply. None if nothing."""
    said = [None] * prompt.history_on_server + prompt.said(0, prompt.tail)
    return to_json(bounded(text and policy.keep_question(text) for text in reversed(said))) if said else None


def _history(prompt: Prompt, new: NewMessages, new_ids: set[str | None], tail: list[Any], policy: Policy) -> str:
    api = prompt.api
    newest_first = [to_json(message) for message in reversed(tail)]
    size = sum(map(len, newest_first))
    asked_for_new = {id for id in new_ids if id}
    for index in chain(reversed(range(new.start, prompt.tail)), reversed(new.earlier)):
        if size > MAX_HISTORY:
            newest_first.append(to_json({"role": "system", "parts": [{"type": "text", "content": CUT}]}))
            break
        side, message = prompt.sides[index], prompt.history[index]
        if side == "result":
            results = [result for result in api.results(message) if result.id not in asked_for_new]
            parts = [_result_part(result, policy) for result in results if not result.approval]
        elif side in ("user", "assistant"):
            said = text_of(message.get("content"))
            parts = [_text_part(said, policy)] if said or side == "user" else []
            for request in api.requests(message) if side == "assistant" else ():
                parts.append(_request_part(request, policy))
                asked_for_new.discard(request.id or "")  # before here, the same id is an earlier call's
        else:
            continue
        if parts:
            newest_first.append(to_json({"role": "tool" if side == "result" else side, "parts": parts}))
            size += len(newest_first[-1])
    return f"[{','.join(reversed(newest_first))}]"


def system_instructions(prompt: str, policy: Policy) -> str:
    return to_json([_text_part(prompt, policy)])


def output_messages(reply: Reply, policy: Policy) -> str:
    parts = [_text_part(reply.text, policy)] if reply.text or not reply.requests else []
    parts += [_request_part(request, policy) for request in reply.requests]
    parts += [
        _result_part(result, policy, lambda: reply.requests, "server_tool_call_response") for result in reply.results
    ]
    reason = reply.finish_reason or ("stop" if reply.finished else "error")
    reason = _FINISH_REASONS.get(reason, reason)
    if reason == "stop" and any(not request.on_server for request in reply.requests):
        reason = "tool_call"
    return to_json([{"role": "assistant", "parts": parts, "finish_reason": reason}])


def _text_part(content: str, policy: Policy) -> Part:
    return {"type": "text", "content": policy.keep_text(content, "content")} if policy.content else {"type": "text"}


def _request_part(request: RequestPart, policy: Policy) -> Part:
    part: Part = {"type": "server_tool_call" if request.on_server else "tool_call", "name": request.name}
    if request.id:
        part["id"] = request.id
    if policy.arguments and not request.broken_off:
        part["arguments"] = policy.keep_arguments(parse_arguments(request.arguments))
    if request.on_server:
        part["server_tool_call"] = {"type": "mcp" if request.owner else request.name}
    if request.owner:
        part["server" if request.on_server or request.paused else "toolset"] = request.owner
    if request.paused:
        part["paused"] = True
    return part


@never_raises
def is_error(result: Any) -> bool:
    """Whether a result plainly reports an error. It is noted at every level, whether or not the result is kept."""
    if isinstance(result, list | tuple):
        # Only a list of blocks can, so a long list of records is not copied.
        return reports_error(snapshot(result[:_MOST_BLOCKS], 4))
    return reports_error(plain(result))


def _result_part(
    result: ResultPart, policy: Policy, asked: Callable[[], list[RequestPart]] = list, kind: str = "tool_call_response"
) -> Part:
    """`asked` gives the requests that it may answer, for a result that does not name its tool."""
    part: Part = {"type": kind}
    if result.id:
        part["id"] = result.id
    if result.name:
        part["name"] = result.name
    if is_error(result.content):
        part["is_error"] = True
    elif result.is_error is not None:
        part["is_error"] = result.is_error
    if result.not_run or reports_not_run(result.content):
        part["not_run"] = True
    if reports_refusal(result.content):
        part["refused"] = True
    if policy.keeps_result_of(result.name or next((r.name for r in asked() if r.id == result.id), None)):
        content = result.content
        content = (text_of(content) or content) if isinstance(content, list) else content
        part["response" if kind == "tool_call_response" else kind] = policy.keep_result(content)
    return part
