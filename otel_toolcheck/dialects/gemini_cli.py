"""Gemini CLI. It uses the conventions' attributes, with operations and values of its own."""

from typing import Any

from otel_toolcheck.dialects.facts import CONTENT, Dialect, Facts, Kind, Remedy
from otel_toolcheck.dialects.model_calls import read_output, read_written_input
from otel_toolcheck.dialects.tools import read_arguments, read_result
from otel_toolcheck.messages.values import mapping, parsed, sequence, text
from otel_toolcheck.otlp.records import Span

_SCOPE = "gemini-cli"
_KINDS: dict[Any, Kind] = {
    "user_prompt": "agent",
    "system_prompt": "agent",  # the same prompt, going on with tools' results
    "agent_call": "agent",
    "llm_call": "llm",
    "tool_call": "tool",
}
_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"


def classify(span: Span) -> Kind | None:
    if "embedding" in (text(span.attributes.get("gen_ai.request.model")) or ""):
        return "other"
    return _KINDS.get(text(span.attributes.get("gen_ai.operation.name")))


def read(span: Span, facts: Facts) -> None:
    operation = span.attributes.get("gen_ai.operation.name")
    if facts.kind == "llm":
        _read_model_call(span, facts)
    elif facts.kind == "tool":
        _read_tool(span.attributes, facts)
    elif operation == "user_prompt":
        facts.input = text(span.attributes.get(_INPUT))
    # With -p there is no span for the prompt, so each step starts a trace. Only a direct answer is all of a run.
    if not span.parent_span_id and operation in ("llm_call", "tool_call", "schedule_tool_calls", "system_prompt"):
        facts.fragment = not (facts.resumes is False and facts.requests == []) or None


def _read_model_call(span: Span, facts: Facts) -> None:
    facts.provider = "gcp.gemini"
    read_written_input(span.attributes.get(_INPUT), span.trace_id, facts)
    # A streamed reply is a list of its pieces. Anything over 10,000 characters is cut, and so unreadable.
    reply = parsed(span.attributes.get(_OUTPUT))
    if not isinstance(reply, dict | list):
        return
    pieces = reply if isinstance(reply, list) else [reply]
    parts = [mapping(part) for piece in pieces for part in sequence(mapping(piece).get("parts")) or ()]
    said = "".join(text(part.get("text")) or "" for part in parts if not part.get("thought"))
    read_output([{"role": "model", "parts": [{"text": said}, *(part for part in parts if "text" not in part)]}], facts)
    for request in facts.requests or ():
        request.call_id = _as_replayed(request.call_id, request.name)


def _read_tool(attributes: dict[str, Any], facts: Facts) -> None:
    request, outcome = mapping(attributes.get(_INPUT)), text(attributes.get(_OUTPUT)) or ""
    facts.name = text(attributes.get("gen_ai.tool.name") or request.get("name"))
    facts.call_id = _as_replayed(text(attributes.get("gen_ai.tool.call_id") or request.get("callId")), facts.name)
    read_arguments(request.get("args"), facts)
    # The span's own status stays OK. This comes first in the text, so it survives a cut.
    facts.error = outcome.startswith(('{"status":"error"', '{"status":"cancelled"')) or None
    for part in sequence(mapping(mapping(outcome).get("response")).get("responseParts")) or ():
        if response := mapping(mapping(mapping(part).get("functionResponse")).get("response")):
            read_result(response.get("output", response), facts)
            facts.error_message = text(response.get("error"))


def _as_replayed(call_id: str | None, name: str | None) -> str | None:
    """It puts the tool's name before a call's id, but not in the history."""
    return call_id and call_id.removeprefix(f"{name}__")


_REMEDIES = (
    Remedy(
        _SCOPE, (*CONTENT, "tokens", "questions"), "telemetry.traces and telemetry.logPrompts true in settings.json"
    ),
)

DIALECT = Dialect((), classify, read, scopes=(_SCOPE,), remedies=_REMEDIES)
