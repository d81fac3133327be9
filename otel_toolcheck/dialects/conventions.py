"""The OpenTelemetry GenAI conventions: attributes, and the events that earlier versions put content in."""

from typing import Any

from otel_toolcheck import names
from otel_toolcheck.dialects.definitions import read_tool_set
from otel_toolcheck.dialects.endings import read_ending, read_totals, stops_for_tools
from otel_toolcheck.dialects.facts import CONTENT, Dialect, Facts, Kind, Remedy
from otel_toolcheck.dialects.model_calls import (
    read_input,
    read_output,
    read_request_body,
    read_response_body,
    read_system,
    read_tool_choice,
    read_written_input,
)
from otel_toolcheck.dialects.tools import read_arguments, read_handoff, read_result
from otel_toolcheck.messages.masks import is_mask
from otel_toolcheck.messages.values import first, integer, mapping, sequence, text
from otel_toolcheck.otlp.records import Event, Span

_HANDOFFS = ("handoff", "agent_handoff")
_KINDS: dict[Any, Kind] = {
    "chat": "llm",
    "generate_content": "llm",
    "text_completion": "llm",
    "responses": "llm",
    "execute_tool": "tool",
    **dict.fromkeys(_HANDOFFS, "tool"),
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
}
CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_LIFETIME_TOTALS = "strands."  # its agents count the tokens of all their invocations
_OFFICIAL_FRAMEWORK_SCOPES = (".langchain", ".openai_agents")


def classify(span: Span) -> Kind | None:
    attributes = span.attributes
    operation = attributes.get("gen_ai.operation.name")
    if operation is None:
        return "tool" if "gen_ai.tool.name" in attributes else None
    return _KINDS.get(operation) if type(operation) is str else None


def read(span: Span, facts: Facts) -> None:
    attributes = span.attributes
    for event in span.events:
        if event.name.startswith(("gen_ai.client.inference", "gen_ai.content.")):
            attributes = event.attributes | attributes
    get = attributes.get
    if facts.conversation_id is None and (conversation := get("gen_ai.conversation.id")) is not None:
        facts.conversation_id = text(conversation)
    if facts.agent is None and (agent := get("gen_ai.agent.name")) is not None:
        facts.agent = text(agent)
    if facts.kind == "llm":
        _read_model_call(span, attributes, facts)
        if span.events:
            read_events(span.events, facts)
    elif facts.kind == "tool":
        if facts.name is None and "gen_ai.tool.name" not in attributes and get("gen_ai.operation.name") in _HANDOFFS:
            read_handoff(text(get("gen_ai.handoff.to_agent")) or (span.name.split() or ["unknown"])[-1], facts)
        facts.name = facts.name or text(get("gen_ai.tool.name")) or text(span.name.removeprefix("execute_tool").strip())
        facts.call_id = facts.call_id or text(get("gen_ai.tool.call.id"))
        read_arguments(get("gen_ai.tool.call.arguments"), facts)
        if (result := get("gen_ai.tool.call.result")) is not None:
            read_result(result, facts)
    elif facts.kind == "agent":
        _read_agent(span, attributes, facts)


def _read_agent(span: Span, attributes: dict[str, Any], facts: Facts) -> None:
    facts.name = facts.name or text(attributes.get("gen_ai.workflow.name"))
    if facts.agent is None and facts.name is None and span.name.startswith("invoke_agent "):
        facts.name = span.name.removeprefix("invoke_agent ")
    facts.traces_tools = facts.traces_tools or span.scope_name.endswith(_OFFICIAL_FRAMEWORK_SCOPES)
    read_tool_set(attributes.get("gen_ai.tool.definitions"), facts)
    if facts.input is None and "gen_ai.input.messages" in attributes:
        asked = Facts()
        read_input(sequence(attributes["gen_ai.input.messages"]), asked)
        facts.input = asked.input
    if facts.own_run:
        return
    if not span.scope_name.startswith(_LIFETIME_TOTALS):
        read_totals(first(attributes, *_INPUT), first(attributes, *_OUTPUT), facts)
    read_ending(attributes.get("gen_ai.output.messages"), facts)
    if stops_for_tools(attributes.get("gen_ai.response.finish_reasons")):
        facts.ends_on_tool = True


def _read_model_call(span: Span, attributes: dict[str, Any], facts: Facts) -> None:
    get = attributes.get
    if facts.provider is None and (provider := get("gen_ai.provider.name") or get("gen_ai.system")):
        facts.provider = text(provider)
    if model := get("gen_ai.response.model") or facts.model or get("gen_ai.request.model"):
        facts.model = text(model)
    if facts.response_id is None and (response_id := get("gen_ai.response.id")):
        facts.response_id = text(response_id)
    if not attributes.keys().isdisjoint(_USAGE):
        _read_usage(attributes, facts)
    if facts.requests is None and (output := get("gen_ai.output.messages")) is not None:
        read_output(
            sequence(output), facts, one_reply=names.KIND in attributes or get("openai.api.type") == "responses"
        )
        if facts.requests is not None:
            facts.lossy = None
    if not facts.stops_for_tools and (reasons := get("gen_ai.response.finish_reasons")):
        facts.stops_for_tools = stops_for_tools(reasons)
    if system := get("gen_ai.system_instructions"):
        read_system(system, facts)
    if "gen_ai.request.previous_response.id" in attributes and facts.said_earlier is None:
        facts.said_earlier = [None]  # the provider holds the earlier turns
    if history := get("gen_ai.input.messages"):
        read_written_input(history, span.trace_id, facts)
    if (offered := get("gen_ai.tool.definitions")) is not None:
        read_tool_set(offered, facts)
    if choice := get("gen_ai.request.tool_choice"):
        read_tool_choice(choice, facts)
    if "gen_ai.completion" in attributes:
        read_output(sequence(attributes["gen_ai.completion"]), facts)
        read_response_body(attributes["gen_ai.completion"], facts)
    if "gen_ai.prompt" in attributes:
        read_request_body(attributes["gen_ai.prompt"], facts)


_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens")
_OUTPUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens")
_USAGE = frozenset(_INPUT + _OUTPUT)
_CACHE_READ = ("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens")
_CACHE_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
)


def _read_usage(attributes: dict[str, Any], facts: Facts) -> None:
    if facts.input_tokens is None:
        facts.input_tokens = integer(first(attributes, *_INPUT))
    if facts.output_tokens is None:
        facts.output_tokens = integer(first(attributes, *_OUTPUT))
    facts.cache_read_tokens = facts.cache_read_tokens or integer(first(attributes, *_CACHE_READ))
    facts.cache_write_tokens = facts.cache_write_tokens or integer(first(attributes, *_CACHE_WRITE))


def read_events(events: list[Event], facts: Facts) -> None:
    """One event a message. A log record's body stands among the event's attributes."""
    history: list[dict[str, Any] | None] = []
    choices = []
    for event in events:
        body = mapping(event.attributes.get("gen_ai.event.content")) or event.attributes
        if event.name in _ROLES:
            history.append(_message(_ROLES[event.name], body))
        elif event.name == "gen_ai.choice":
            reply = body.get("message", body if "content" in body else None)
            if isinstance(reply, str):
                reply = mapping(reply) or {"content": reply}
            if isinstance(reply, dict) and (message := _message("assistant", {**body, **reply})):
                choices.append(message)
    read_output(choices or None, facts)
    if None not in history:
        read_input(history, facts)


def _message(role: str, body: dict[str, Any]) -> dict[str, Any] | None:
    """None when the content is hidden in a way that also hides requests and results."""
    content = body.get("content")
    if isinstance(content, str):
        if is_mask(content):
            return None
        if content.startswith("[{") and (blocks := sequence(content)) is not None:
            content = blocks
    if isinstance(content, dict) and "parts" in content:
        return {"role": role, **content}
    return {**body, "role": role, "content": content}


_REMEDIES = (
    Remedy("opentelemetry.instrumentation.genai.", CONTENT, f"{CONTENT_VARIABLE}=SPAN_ONLY"),
    Remedy("opentelemetry.instrumentation.openai_v2", CONTENT, f"{CONTENT_VARIABLE}=true, with its logs sent here too"),
)

DIALECT = Dialect(("gen_ai.",), classify, read, remedies=_REMEDIES)
