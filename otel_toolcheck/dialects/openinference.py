"""OpenInference."""

import re
from typing import Any

from otel_toolcheck.dialects.definitions import read_flattened_tool_set
from otel_toolcheck.dialects.endings import read_ending, read_totals, stops_for_tools
from otel_toolcheck.dialects.facts import CONTENT, Dialect, Facts, Kind, Remedy
from otel_toolcheck.dialects.flattened import unflatten
from otel_toolcheck.dialects.history import flattened_history
from otel_toolcheck.dialects.model_calls import (
    read_history,
    read_output,
    read_price_level,
    read_request_body,
    read_response_body,
    read_tool_choice,
)
from otel_toolcheck.dialects.said import read_continuation
from otel_toolcheck.dialects.tools import read_arguments, read_handoff, read_wrapped_result
from otel_toolcheck.messages.masks import is_mask
from otel_toolcheck.messages.values import first, integer, mapping, text
from otel_toolcheck.otlp.records import Span

_KINDS: dict[Any, Kind] = {"LLM": "llm", "TOOL": "tool", "AGENT": "agent", "CHAIN": "chain"}
_GRAPHS = ("langgraph", "langchain_create_agent", "deepagents")
FLATTENED = ("llm.input_messages.", "llm.output_messages.", "llm.tools.")
_LIFETIME_TOTALS = (".smolagents", ".crewai", ".agno")  # their agents may count earlier invocations' tokens too
_RESPONSES = re.compile(r'"object": ?"response"')
_HANDOFF = "handoff to "
_FRAMEWORK_SCOPES = (".langchain", ".openai_agents", ".smolagents", ".crewai", ".agno", ".google_adk", ".llama_index")


def classify(span: Span) -> Kind | None:
    attributes = span.attributes
    said = text(attributes.get("openinference.span.kind"))
    if said is None:
        # The kind is written last, so it is the first to go when a span runs out of attributes.
        overflowed = span.dropped_attributes and any(key.startswith("llm.input_messages.") for key in attributes)
        return "llm" if overflowed else None
    kind = _KINDS.get(said.upper(), "other")
    if kind in ("agent", "chain") and span.scope_name.endswith(".langchain"):
        # Here the kind only tells whether the name has "agent" in it. A graph is an agent; its nodes are not.
        metadata = mapping(attributes.get("metadata"))
        if "langgraph_node" in metadata:
            return "agent" if metadata.get("lc_agent_name") == span.name != metadata["langgraph_node"] else "chain"
        if span.name == "LangGraph" or "thread_id" in metadata or metadata.get("ls_integration") in _GRAPHS:
            return "agent"
    if span.scope_name.endswith(".llama_index"):
        # It traces every method of a model's class, and an agent as a chain.
        if kind == "llm" and "._prepare" in span.name:
            return "other"
        if kind == "chain" and span.name.endswith(("Agent.run", "AgentWorkflow.run")):
            return "agent"
    return kind


def read(span: Span, facts: Facts) -> None:
    attributes = span.attributes
    # Other emitters use these namespaces too.
    if "openinference.span.kind" not in attributes and not span.dropped_attributes:
        return
    if facts.kind == "llm":
        _read_model_call(span, facts)
    elif facts.kind == "tool":
        facts.name = text(attributes.get("tool.name")) or span.name
        if "tool.name" not in attributes and span.name.startswith(_HANDOFF):
            read_handoff(span.name.removeprefix(_HANDOFF), facts)
        metadata = mapping(attributes.get("metadata"))
        facts.call_id = text(first(attributes, "tool.id", "tool_call.id") or metadata.get("lc_tool_call_id"))
        returned = attributes.get("output.value")
        if span.scope_name.endswith(".llama_index"):
            returned = mapping(returned).get("raw_output", returned)
        read_wrapped_result(returned, facts)
        # Empty arguments are left out. Hidden ones leave a placeholder.
        shows_content = facts.result is not None and "gen_ai.tool.call.arguments" not in attributes
        read_arguments(attributes.get("input.value", "{}" if shows_content else None), facts)
    elif facts.kind == "agent":
        facts.agent = text(attributes.get("agent.name"))
        facts.name = span.name
        facts.traces_tools = span.scope_name.endswith(_FRAMEWORK_SCOPES)
        if span.scope_name.endswith(".langchain"):
            facts.agent = span.name
        read_ending(attributes.get("output.value"), facts)
        if not span.scope_name.endswith(_LIFETIME_TOTALS):
            read_totals(attributes.get("llm.token_count.prompt"), attributes.get("llm.token_count.completion"), facts)
    elif span.scope_name.endswith((".smolagents", ".openai_agents")):
        facts.is_step = span.name == "turn" or span.name.startswith("Step ") or None


def _read_model_call(span: Span, facts: Facts) -> None:
    attributes = span.attributes
    get = attributes.get
    facts.provider = text(first(attributes, "llm.provider", "llm.system"))
    facts.model = text(get("llm.model_name"))
    facts.input_tokens = integer(get("llm.token_count.prompt"))
    facts.output_tokens = integer(get("llm.token_count.completion"))
    facts.cache_read_tokens = integer(get("llm.token_count.prompt_details.cache_read"))
    facts.cache_write_tokens = integer(get("llm.token_count.prompt_details.cache_write"))
    parameters = mapping(get("llm.invocation_parameters"))
    read_tool_choice(parameters.get("tool_choice"), facts)
    read_continuation(parameters, facts)
    # The indexed attributes have one shape for every provider, but a limit cuts them; the whole bodies survive it.
    if not span.dropped_attributes:
        read_history(flattened_history(attributes, "llm.input_messages.", "message.role", _message), facts)
        # Of a Responses call, each item is a message, and only the body has a tool's namespace.
        body = text(get("output.value")) or ""
        if '"namespace"' in body:
            read_response_body(body, facts)
        read_output(_messages(attributes, "llm.output_messages."), facts, one_reply=bool(_RESPONSES.search(body)))
        read_flattened_tool_set(attributes, "llm.tools.", facts, _definition)
    if facts.answers is None:
        read_request_body(get("input.value"), facts)
    read_response_body(get("output.value"), facts)
    read_price_level(parameters, get("output.value"), facts)
    if facts.requests is not None:
        facts.lossy = None
    else:
        read_output(_messages(attributes, "llm.output_messages."), facts)
    hidden = is_mask(get("output.value"))
    facts.stops_for_tools = stops_for_tools(get("llm.finish_reason"))
    structured = "ls_structured_output_format" in f"{get('metadata')}{get('llm.invocation_parameters')}"
    for request in facts.requests or ():
        request.structured = structured
        if request.args is None and not hidden and not facts.lossy:
            request.args, request.args_state = "{}", "whole"


def _messages(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]] | None:
    listed = unflatten(attributes, prefix)
    return listed and list(map(_message, listed))


def _definition(item: Any) -> Any:
    return mapping(mapping(item).get("tool")).get("json_schema")


def _message(flattened: Any) -> dict[str, Any]:
    message = mapping(mapping(flattened).get("message"))
    contents = [mapping(item) for item in _listed(message.get("contents"))]
    calls = [mapping(item).get("tool_call") for item in _listed(message.get("tool_calls"))]
    texts = [mapping(item.get("message_content")).get("text") for item in contents]
    return {
        "role": message.get("role", "assistant"),
        "name": message.get("name"),
        "tool_call_id": message.get("tool_call_id"),
        "content": message.get("content")
        or "\n".join(filter(None, map(text, texts)))
        or next(filter(is_mask, texts), ""),
        # Anthropic's calls are listed in both places.
        "tool_calls": calls or [item["tool_call"] for item in contents if "tool_call" in item],
        "function_call": {
            "name": message.get("function_call_name"),
            "arguments": message.get("function_call_arguments_json"),
        },
    }


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


_REMEDIES = (Remedy("openinference.", CONTENT, "unset the OPENINFERENCE_HIDE_* variables"),)

DIALECT = Dialect(
    ("openinference.", "llm.", "input.", "output.", "tool.", "graph.node.", "metadata"),
    classify,
    read,
    remedies=_REMEDIES,
)
