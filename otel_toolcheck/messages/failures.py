"""Whether a tool's result plainly reports that the tool failed, or was never run.

Most loops catch a tool's exception and send it to the model as text, so the result is often the only evidence.
An answer that is merely negative, such as {"verified": false}, is an ordinary result.
"""

import re
from typing import Any

from otel_toolcheck.messages.literals import UNREADABLE, parsed
from otel_toolcheck.names import REFUSAL

_NOTHING = r"(?:none|null|nil|false|n/a|0|no errors?)"
_ERROR_TEXT = re.compile(
    r"""[^\w{"'\[]{0,20}\[?(?:(?:Observation|Result|Output):\s*)?(?:"""
    # "Error", unless it starts a noun such as "Error rate", or is followed by "none".
    r"(?i:(?:(?:tool|mcp|api|http|fatal|internal|unexpected|validation|execution|server)[ _]){0,2}(?:use_)?error\b"
    r"(?![-./]\w| (?:rates?|counts?|budgets?|logs?|handling|messages|codes|bars?|correction|margins?|reports?"
    rf"|summary|pages?|free|analysis|tracking|monitoring)\b|\s*[:=]\s*{_NOTHING}\.?\s*(?:$|[,;\n])))"
    r"|(?i:an? (?:\w+ )?(?:error|exception) (?:has )?occurred|failed(?: to\b|:(?!\s*0\b))"
    r"|tool (?:call |execution |['\"`]?\w+['\"`]? )?(?:failed|raised)\b)"
    r"|Traceback \(most recent call last\)|Exception in thread|\d+ validation errors?\b"
    r"|(?:\w+\.){0,8}(?:[A-Z]\w{0,60})?(?:Error|Exception)(?:\(|:(?!\s*(?i:" + _NOTHING + r")\b)|$))"
)
# An MCP result as Python prints it.
_PRINTED_MCP_ERROR = re.compile(
    r"(?:CallToolResult\(|meta=|content=).*\bis_?[eE]rror=True\b[^'\"]*(?:'\w+'\)?)?$", re.S
)
# Text that has none of these is not worth parsing.
_HINTS = (
    "rror",
    "RROR",
    "xception",
    "raceback",
    "ailed",
    "outcome",
    "return_code",
    "approved",
    "denied",
    "executed",
    "rejected",
)
# What can still be told of a map that was cut, or that holds objects which are no literals.
_OPENS_WITH_ERROR = re.compile(r"""\{\s*(["'])error\1\s*:\s*["'{][^"'}]""")
_SAYS_NOTHING = re.compile(rf"(?i)\s*{_NOTHING}?\s*")
_WRAPPERS = ("result", "output", "content", "response", "text", "json")
_ERROR_MESSAGES = ("errors", "error_message", "errorMessage")  # GraphQL and JSON:API, ADK, AWS Lambda
_ERROR_KEYS = (*_ERROR_MESSAGES, "error_code", "error_type", "errorCode", "errorType", "stackTrace", "requestId")
_DEEPEST = 6

# What frameworks send as the result of a call that they did not run. In a provider's history nothing else marks it.
_DECLINED = (
    "Tool execution was not approved.",  # OpenAI Agents SDK
    "The tool call was denied.",  # pydantic-ai
    "Tool not executed - a final result was already processed.",  # pydantic-ai
    "User rejected the tool call for `",  # LangChain
)
_IGNORED_HANDOFF = "Multiple handoffs detected, ignoring this one"  # the OpenAI Agents SDK's words


def reports_error(result: Any) -> bool:
    """`result` is text, JSON (as a value or as text), or a list of content blocks.

    True for a leading "Error", exception or traceback; a non-empty `error` key; `is_error` or `status: error`; and
    a provider's shell or code that timed out or exited with a status other than 0.
    """
    return _reports_error(result, _DEEPEST)


def reports_not_run(result: Any) -> bool:
    """Whether a framework wrote this result itself, for a request that it passed over."""
    return isinstance(result, str) and result.startswith(_IGNORED_HANDOFF)


def reports_refusal(result: Any, *, or_declined: bool = False) -> bool:
    """Whether it starts as a guard's refusal does: as text, as a first text block, or as the only value of a map.

    With `or_declined`, a framework's own text for a call that it did not run counts too.
    """
    openings = (REFUSAL, *_DECLINED) if or_declined else (REFUSAL,)
    for _ in range(_DEEPEST):
        if isinstance(result, str):
            if result.startswith(openings):
                return True
            if REFUSAL not in result or not result.startswith(("{", "[", '"')):
                return False
            result = parsed(result)
        elif isinstance(result, list) and result and isinstance(result[0], dict):
            result = result[0].get("text") or result[0].get("content")
        elif isinstance(result, dict):
            result = next(iter(result.values())) if len(result) == 1 else result.get("text") or result.get("content")
        else:
            break
    return False


def _reports_error(value: Any, depth: int) -> bool:
    if depth == 0:
        return False
    if isinstance(value, str):
        return _text_reports_error(value.lstrip(), depth)
    if isinstance(value, dict):
        return _map_reports_error(value, depth)
    if not isinstance(value, list) or not value or not isinstance(head := value[0], dict):
        return False
    # A list of records is data, even if some of them are about errors.
    if "outcome" in head and "stdout" in head:
        return any(isinstance(command, dict) and _command_failed(command) for command in value)
    is_block = str(head.get("type")).endswith("text") or head.keys() in ({"text"}, {"json"})
    return is_block and _reports_error(head.get("text") or head.get("content") or head.get("json"), depth - 1)


def _text_reports_error(text: str, depth: int) -> bool:
    if _ERROR_TEXT.match(text) or _PRINTED_MCP_ERROR.match(text) or text.startswith(_DECLINED):
        return True
    if not text.startswith(("{", "[", '"')) or not any(hint in text for hint in _HINTS):
        return False
    value = parsed(text)
    return bool(_OPENS_WITH_ERROR.match(text)) if value is UNREADABLE else _reports_error(value, depth - 1)


def _map_reports_error(value: dict[Any, Any], depth: int) -> bool:
    error = value.get("error") or value.get("Error")
    # A fraction is a measurement.
    if _is_filled(error) and not isinstance(error, float):
        return True
    if value.get("is_error") is True or value.get("isError") is True or value.get("status") in ("error", "ERROR"):
        return True
    # Beside other data, these keys are findings, as of a linter.
    if any(_is_filled(value.get(key)) for key in _ERROR_MESSAGES) and not any(
        item for key, item in value.items() if key not in _ERROR_KEYS
    ):
        return True
    kind = value.get("type")
    if isinstance(kind, str):
        if kind.endswith("_tool_result_error") or (kind.endswith("code_execution_result") and value.get("return_code")):
            return True
        if kind.endswith(("text", "_tool_result", "_call_output", "shell")):
            return any(_reports_error(value.get(key), depth - 1) for key in _WRAPPERS)
    if "stdout" in value:
        return _command_failed(value)
    if isinstance(value.get("content"), list):  # MCP
        return _reports_error(value["content"], depth - 1)
    return len(value) == 1 and any(_reports_error(value[key], depth - 1) for key in _WRAPPERS if key in value)


def _is_filled(value: Any) -> bool:
    return bool(value) and not (isinstance(value, str) and _SAYS_NOTHING.fullmatch(value))


def _command_failed(command: dict[Any, Any]) -> bool:
    outcome = command.get("outcome")
    return isinstance(outcome, dict) and (outcome.get("type") == "timeout" or bool(outcome.get("exit_code")))
