"""OpenLLMetry (Traceloop): the indexed attributes of older versions, and the envelopes of all."""

from typing import Any

from otel_toolcheck.dialects.definitions import read_flattened_tool_set
from otel_toolcheck.dialects.endings import read_ending, stops_for_tools
from otel_toolcheck.dialects.facts import CONTENT, Dialect, Facts, Kind, Remedy
from otel_toolcheck.dialects.flattened import unflatten
from otel_toolcheck.dialects.history import flattened_history
from otel_toolcheck.dialects.model_calls import read_history, read_output
from otel_toolcheck.dialects.tools import read_arguments, read_handoff, read_wrapped_result
from otel_toolcheck.messages.values import first, mapping, text
from otel_toolcheck.otlp.records import Span

_KINDS: dict[Any, Kind] = {"tool": "tool", "handoff": "tool", "workflow": "agent", "agent": "agent"}
FLATTENED = ("gen_ai.prompt.", "gen_ai.completion.", "llm.request.functions.")
PROPERTY = "traceloop.association.properties."


def classify(span: Span) -> Kind | None:
    attributes = span.attributes
    if attributes.get("llm.request.type") in ("chat", "completion"):
        return "llm"
    if kind := _KINDS.get(text(attributes.get("traceloop.span.kind"))):
        return kind
    # A full span may have lost the attribute that says what it is.
    unsaid = "llm.request.type" not in attributes and "gen_ai.operation.name" not in attributes
    return "llm" if unsaid and any(key.startswith("gen_ai.completion.") for key in attributes) else None


def read(span: Span, facts: Facts) -> None:
    attributes = span.attributes
    facts.conversation_id = text(first(attributes, f"{PROPERTY}thread_id", f"{PROPERTY}session_id"))
    if facts.kind == "llm":
        read_output(_messages(attributes, "gen_ai.completion."), facts)
        facts.stops_for_tools = stops_for_tools(attributes.get("gen_ai.completion.0.finish_reason"))
        for request in facts.requests or ():
            request.structured = f"{PROPERTY}ls_structured_output_format" in attributes
        if not span.dropped_attributes:
            read_history(flattened_history(attributes, "gen_ai.prompt.", "role", _message), facts)
            read_flattened_tool_set(attributes, "llm.request.functions.", facts)
    elif "traceloop.span.kind" not in attributes:
        return
    elif facts.kind == "tool":
        _read_tool(span, facts)
    elif facts.kind == "agent":
        facts.name = text(attributes.get("traceloop.entity.name"))
        if attributes["traceloop.span.kind"] == "agent" and "gen_ai.agent.name" not in attributes:
            facts.agent = facts.name
        metadata = mapping(mapping(attributes.get("traceloop.entity.input")).get("metadata"))
        facts.conversation_id = facts.conversation_id or text(metadata.get("thread_id"))
        read_ending(attributes.get("traceloop.entity.output"), facts)


def _read_tool(span: Span, facts: Facts) -> None:
    attributes = span.attributes
    if attributes["traceloop.span.kind"] == "handoff":
        read_handoff(text(attributes.get("gen_ai.handoff.to_agent")) or "unknown", facts)
        return
    facts.name = text(first(attributes, "gen_ai.tool.name", "traceloop.entity.name")) or span.name.removesuffix(".tool")
    given = first(attributes, "traceloop.entity.input", "gen_ai.tool.call.arguments")
    envelope = mapping(given)
    if "input_str" in envelope:
        facts.call_id = text(mapping(envelope.get("kwargs")).get("tool_call_id"))
        given = first(envelope, "inputs", "input_str")
    elif set(envelope) == {"tool_name", "arguments"}:
        given, facts.transport = envelope["arguments"], True
    facts.call_id = facts.call_id or text(attributes.get(f"{PROPERTY}lc_tool_call_id"))
    read_arguments(given, facts)
    returned = first(attributes, "traceloop.entity.output", "gen_ai.tool.call.result")
    envelope = mapping(returned)
    read_wrapped_result(envelope["output"] if set(envelope) == {"output", "kwargs"} else returned, facts)


def _messages(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]] | None:
    listed = unflatten(attributes, prefix)
    return listed and list(map(_message, listed))


def _message(flattened: Any) -> dict[str, Any]:
    message = mapping(flattened)
    content = message.get("content")
    # Anthropic's blocks, and LangChain's empty reply, are written as JSON text.
    if isinstance(content, str) and (content.startswith("[{") or content == '""'):
        content = mapping(f'{{"content": {content}}}').get("content", content)
    return {"role": "assistant", **message, "content": content}


_REMEDIES = (
    *(
        Remedy(f"opentelemetry.instrumentation.{library}", CONTENT, "TRACELOOP_TRACE_CONTENT=true")
        for library in ("openai.", "anthropic", "langchain", "openai_agents")
    ),
)

DIALECT = Dialect(
    ("traceloop.", "llm.request.", "gen_ai.prompt.", "gen_ai.completion."), classify, read, remedies=_REMEDIES
)
