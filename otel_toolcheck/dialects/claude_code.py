"""Claude Code and the Claude Agent SDK. Their spans hold calls, but neither requests nor whole arguments."""

from typing import Any

from otel_toolcheck import names
from otel_toolcheck.dialects.facts import Dialect, Facts, Kind, Remedy
from otel_toolcheck.dialects.tools import read_arguments, read_result
from otel_toolcheck.messages.billing import unless_standard
from otel_toolcheck.messages.values import first, flag, integer, text
from otel_toolcheck.otlp.records import Span

_SCOPE = "com.anthropic.claude_code.tracing"
_KINDS: dict[Any, Kind] = {"interaction": "agent", "llm_request": "llm", "tool": "tool"}
# The arguments that it records, each with its name in the tool's schema.
_ARGUMENTS = {"full_command": "command", "file_path": "file_path", "subagent_type": "subagent_type"}


def _step(span: Span) -> str:
    return text(span.attributes.get("span.type")) or span.name.removeprefix("claude_code.")


def classify(span: Span) -> Kind | None:
    return _KINDS.get(_step(span), "other")


def read(span: Span, facts: Facts) -> None:
    get = span.attributes.get
    failed = get("success") is not None and not flag(get("success"))
    if facts.kind == "agent":
        facts.name, facts.traces_tools, facts.input = "claude-code", True, text(get("user_prompt"))
    elif facts.kind == "llm":
        facts.error = failed or None
        _read_model_call(span.attributes, facts)
    elif facts.kind == "tool":
        _read_tool(span, facts)
    elif _step(span) == "tool.execution" and failed:
        facts.error, facts.fails_tool, facts.error_message = True, True, text(get("error"))
    elif _step(span) == "tool.blocked_on_user":
        facts.refused = get("decision") == "reject" or None


def _read_model_call(attributes: dict[str, Any], facts: Facts) -> None:
    get = attributes.get
    facts.model = text(get("model"))
    facts.stops_for_tools = get("stop_reason") == "tool_use" or flag(get("response.has_tool_call")) or None
    read, written = integer(get("cache_read_tokens")), integer(get("cache_creation_tokens"))
    facts.cache_read_tokens, facts.cache_write_tokens = read, written
    facts.output_tokens = integer(get("output_tokens"))
    if (fresh := integer(get("input_tokens"))) is not None:
        facts.input_tokens = fresh + (read or 0) + (written or 0)
    billing = {"speed": unless_standard(get("speed")), "cache_write_1h_tokens": get("cache_ttl") == "1h" and written}
    facts.billing = {key: value for key, value in billing.items() if value} or None


def _read_tool(span: Span, facts: Facts) -> None:
    attributes = span.attributes
    facts.name, facts.call_id = text(attributes.get("tool_name")), text(attributes.get("tool_use_id"))
    read_arguments(attributes.get("gen_ai.tool.call.arguments"), facts)
    if some := {name: value for key, name in _ARGUMENTS.items() if (value := text(attributes.get(key)))}:
        read_arguments(some | {names.CUT: True}, facts)
    for event in span.events:
        if event.name == "tool.output":
            # Of a tool that writes, `content` is what it was given.
            read_result(first(event.attributes, "output", *(["content"] if facts.name == "Read" else [])), facts)


_REMEDIES = (
    Remedy(_SCOPE, ("arguments", "offered"), "OTEL_LOG_TOOL_DETAILS=1, which records commands and paths only"),
    Remedy(_SCOPE, ("results",), "OTEL_LOG_TOOL_CONTENT=1, which records those of some tools"),
    Remedy(_SCOPE, ("input", "questions"), "OTEL_LOG_USER_PROMPTS=1"),
    Remedy(_SCOPE, ("requests", "output", "functions"), "Claude Code has no setting that toolcheck reads for this"),
)

DIALECT = Dialect((), classify, read, scopes=(_SCOPE,), remedies=_REMEDIES)
