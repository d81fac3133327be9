"""Logfire's own integrations: the provider SDKs, and the OpenAI Agents SDK."""

from typing import Any

from otel_toolcheck.dialects.conventions import read_events
from otel_toolcheck.dialects.facts import Dialect, Facts, Kind
from otel_toolcheck.dialects.model_calls import read_output, read_request_body, read_response_body
from otel_toolcheck.dialects.tools import read_arguments, read_handoff, read_result
from otel_toolcheck.messages.values import fingerprint, first, mapping, sequence, text
from otel_toolcheck.otlp.records import STATUS_ERROR, Event, Span

PREFIX = "logfire."

_PROVIDER_SDKS = ("logfire.openai", "logfire.anthropic")
_OF_A_REPLY = ("response_data", "gen_ai.output.messages", "gen_ai.response.id", "gen_ai.usage.output_tokens")
_AGENTS_SDK = "logfire.openai_agents"
# Its spans are named by template, so the text before the colon tells them apart.
_AGENTS_KINDS: dict[Any, Kind] = {
    "OpenAI Agents trace": "agent",
    "Agent run": "agent",
    "Function": "tool",
    "Handoff": "tool",
}


def classify(span: Span) -> Kind | None:
    if span.scope_name == _AGENTS_SDK:
        return _AGENTS_KINDS.get(span.name.partition(":")[0])
    # With no span around it, the reply is in another trace, which stands for the call.
    if not span.parent_span_id and _opens_stream(span):
        return "other"
    return "llm" if "messages" in mapping(span.attributes.get("request_data")) else None


def _opens_stream(span: Span) -> bool:
    """The span of a streamed call ends with the response's headers. A log record beside it has the reply."""
    return (
        span.scope_name in _PROVIDER_SDKS
        and "request_data" in span.attributes
        and span.attributes.get("logfire.span_type") != "log"
        and span.status_code != STATUS_ERROR
        and span.attributes.keys().isdisjoint(_OF_A_REPLY)
    )


def read(span: Span, facts: Facts) -> None:
    attributes = span.attributes
    if facts.kind == "llm" and span.scope_name in _PROVIDER_SDKS:
        facts.ends_stream = span.name.startswith("streaming response from") or None
        if facts.ends_stream or _opens_stream(span):
            asked = first(attributes, "gen_ai.input.messages", "request_data")
            facts.stream = fingerprint(f"{span.parent_span_id} {asked}")
        if str(attributes.get("gen_ai.response.id")).startswith("resp_"):  # each item is written as a message
            read_output(sequence(attributes.get("gen_ai.output.messages")), facts, one_reply=True)
    if facts.kind == "llm" and "gen_ai.output.messages" not in attributes:
        read_request_body(first(attributes, "request_data", "raw_input"), facts)
        read_response_body(first(attributes, "response_data", "response"), facts)
        listed = [mapping(event) for event in sequence(attributes.get("events")) or ()]
        if span.scope_name in _PROVIDER_SDKS and not _opens_stream(span):
            # For the Responses API, version 1 lists the reply's items after the history, as if they were part of it.
            reply: list[dict[str, Any]] = []
            while listed and listed[-1].get("event.name") == "gen_ai.assistant.message":
                reply.insert(0, listed.pop())
            read_output(reply or None, facts, one_reply=True)
        read_events([Event(str(event.get("event.name")), attributes=event) for event in listed], facts)
    elif span.scope_name == _AGENTS_SDK:
        _read_agents_sdk(span, facts)


def _read_agents_sdk(span: Span, facts: Facts) -> None:
    # A value that is not set is written as "null".
    get = {key: value for key, value in span.attributes.items() if value != "null"}.get
    if facts.kind == "agent":
        facts.traces_tools, facts.name, facts.conversation_id = True, text(get("name")), text(get("group_id"))
        facts.agent = facts.name if span.name.startswith("Agent run") else None
    elif facts.kind == "tool" and span.name.startswith("Handoff"):
        read_handoff(text(get("to_agent")) or "unknown", facts)
    elif facts.kind == "tool":
        facts.name = text(get("name"))
        read_arguments(get("input"), facts)
        read_result(get("output"), facts)


DIALECT = Dialect((PREFIX, "request_data", "response_data", "raw_input"), classify, read, scopes=(_AGENTS_SDK,))
