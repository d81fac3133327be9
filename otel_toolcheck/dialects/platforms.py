"""Langfuse's, LangSmith's and MLflow's own record of a step: its type, its input and its output.

It is read last, for what the span's original attributes do not say. Langfuse moves their content into its record.
"""

from typing import Any, NamedTuple

from otel_toolcheck.dialects.definitions import read_tool_set
from otel_toolcheck.dialects.facts import Dialect, Facts, Kind
from otel_toolcheck.dialects.model_calls import (
    read_output,
    read_price_level,
    read_request_body,
    read_response_body,
    read_tool_choice,
)
from otel_toolcheck.dialects.tools import read_arguments, read_result
from otel_toolcheck.messages.values import UNREADABLE, first, integer, mapping, parsed, text
from otel_toolcheck.otlp.records import Attributes, Span


class Keys(NamedTuple):
    """The attributes in which a platform keeps each part of its record."""

    kind: str
    input: str
    output: str
    model: str
    usage: str
    parameters: str
    metadata: str


LANGFUSE = Keys(
    *(
        f"langfuse.observation.{key}"
        for key in ("type", "input", "output", "model.name", "usage_details", "model.parameters", "metadata")
    )
)
LANGSMITH = Keys(
    "langsmith.span.kind",
    "gen_ai.prompt",
    "gen_ai.completion",
    "gen_ai.request.model",
    "langsmith.span.usage",
    "langsmith.span.invocation_params",
    "langsmith.span.metadata",
)
MLFLOW = Keys(
    "mlflow.spanType",
    "mlflow.spanInputs",
    "mlflow.spanOutputs",
    "mlflow.llm.model",
    "mlflow.chat.tokenUsage",
    "invocation_params",
    "metadata",
)
_PLATFORMS = (LANGFUSE, LANGSMITH, MLFLOW)
_KINDS: dict[str, Kind] = {
    "generation": "llm",
    "llm": "llm",
    "chat_model": "llm",
    "tool": "tool",
    "agent": "agent",
    "chain": "chain",
}
_FRAMEWORK_METADATA = ("langgraph_", "checkpoint_", "ls_", "lc_", "LANGSMITH_", "LANGCHAIN_", "__")
_MESSAGE_KEYS = ("role", "type", "parts", "message", "content", "tool_calls")


def user_metadata(metadata: dict[str, Any]) -> Attributes:
    """What the application put there, and so may pick runs by."""
    return {
        key: value
        for key, value in metadata.items()
        if isinstance(value, str | int | float) and not key.startswith(_FRAMEWORK_METADATA)
    }


def _value(span: Span, part: str) -> Any:
    """One part of the record, out of its JSON. A span may have passed through two platforms."""
    attributes = span.attributes
    value = first(attributes, *(getattr(keys, part) for keys in _PLATFORMS if keys.kind in attributes))
    while isinstance(value, str) and value.startswith(("{", "[", '"')) and (inner := parsed(value)) is not UNREADABLE:
        value = inner
    return value


def classify(span: Span) -> Kind | None:
    said = (text(_value(span, "kind")) or "").lower()
    kind = _KINDS.get(said)
    if kind == "llm" and "embed" in f"{span.attributes.get('gen_ai.operation.name')} {span.name.lower()}":
        return "other"
    if kind in ("llm", "tool") or not (kind or said == "span"):
        return kind
    metadata = mapping(_value(span, "metadata"))
    # Before it had a type for tools, Langfuse made plain spans of LangChain's, which alone are given a colour.
    if said == "span" and (
        _tool_message(_value(span, "output")).get("name") == span.name or {"color", "langgraph_node"} <= metadata.keys()
    ):
        return "tool"
    if "langgraph_node" in metadata:  # a node is no agent, even if it is called one
        return "agent" if metadata.get("lc_agent_name") == span.name != metadata["langgraph_node"] else "chain"
    if _is_langchain_agent(span, metadata) or (LANGSMITH.kind in span.attributes and span.parent_span_id is None):
        return "agent"
    return kind


def _is_langchain_agent(span: Span, metadata: dict[str, Any]) -> bool:
    return span.name in ("LangGraph", "AgentExecutor") or "lc_agent_name" in metadata


def read(span: Span, facts: Facts) -> None:
    if _value(span, "kind") is None:
        return
    metadata = mapping(_value(span, "metadata"))
    if "session.id" not in span.attributes:
        thread = first(metadata, "thread_id", "session_id", "conversation_id")
        facts.conversation_id = facts.conversation_id or text(thread)
    if facts.kind == "llm":
        _read_model_call(span, metadata, facts)
    elif facts.kind == "tool":
        _read_tool(span, facts)
    elif facts.kind == "agent":
        facts.name = facts.name or span.name
        facts.traces_tools = facts.traces_tools or _is_langchain_agent(span, metadata) or None


def _read_tool(span: Span, facts: Facts) -> None:
    facts.name = facts.name or span.name
    given, returned = _value(span, "input"), _value(span, "output")
    if LANGSMITH.kind in span.attributes:  # it records only maps, and so wraps other values
        given, returned = _unwrapped(given, "input"), _unwrapped(returned, "output")
    if isinstance(given, dict) and given.get("type") == "tool_call" and "args" in given:
        facts.call_id, given = facts.call_id or text(given.get("id")), given["args"]
    read_arguments(given, facts)
    if message := _tool_message(returned):
        facts.call_id = facts.call_id or text(message["tool_call_id"])
        facts.error = facts.error or message.get("status") == "error" or None
        returned = message.get("content")
    read_result(returned, facts)


def _unwrapped(value: Any, key: str) -> Any:
    return value[key] if isinstance(value, dict) and value.keys() == {key} else value


def _tool_message(value: Any) -> dict[str, Any]:
    """LangChain's ToolMessage in any of its serialisations, or nothing."""
    message = mapping(first(mapping(value), "kwargs", "data")) or mapping(value)
    return message if "tool_call_id" in message else {}


def _read_model_call(span: Span, metadata: dict[str, Any], facts: Facts) -> None:
    given, returned = _value(span, "input"), _value(span, "output")
    parameters, request = mapping(_value(span, "parameters")), mapping(given)
    named = _value(span, "model") or metadata.get("ls_model_name") or first(request | parameters, "model")
    facts.model = facts.model or text(named)
    facts.provider = facts.provider or text(metadata.get("ls_provider"))
    offered = span.attributes.get("mlflow.chat.tools") or parameters.get("tools") or metadata.get("tools")
    if isinstance(given, list):
        messages = given[0] if given and isinstance(given[0], list) else given
        # Langfuse's LangChain handler lists the offered tools as messages.
        offered = offered or [message["content"] for message in messages if _is_definition(message)]
        given = [_with_listed_calls(message) for message in messages if not _is_definition(message)]
    read_request_body({"messages": given} if isinstance(given, str) else given, facts)
    read_tool_set(offered or None, facts)
    read_tool_choice(parameters.get("tool_choice"), facts)
    _read_reply(_unwrapped(returned, "messages"), facts)
    read_price_level(request | parameters, returned, facts)
    _read_usage(mapping(_value(span, "usage")), mapping(returned), facts)


def _is_definition(message: Any) -> bool:
    if not isinstance(message, dict) or message.get("role") != "tool" or "tool_call_id" in message:
        return False
    content = message.get("content")
    return isinstance(content, dict) and not content.keys().isdisjoint(("function", "input_schema", "parameters"))


def _with_listed_calls(message: Any) -> Any:
    """LangChain once kept a reply's calls only among its additional_kwargs."""
    if not isinstance(message, dict) or message.get("tool_calls"):
        return message
    more = mapping(message.get("additional_kwargs"))
    return message | {key: more[key] for key in ("tool_calls", "function_call") if key in more}


def _read_reply(reply: Any, facts: Facts) -> None:
    """A reply of an unknown shape stays unrecorded, as it may hold requests."""
    if isinstance(reply, dict):
        reply = _with_listed_calls(reply)
        read_response_body({"role": "assistant"} | reply if "tool_calls" in reply else reply, facts)
    elif isinstance(reply, list) and reply and all(isinstance(item, dict) for item in reply):
        if all("toolName" in item for item in reply):
            read_output([{"role": "assistant", "tool_calls": reply}], facts)
        elif not any(item.keys().isdisjoint(_MESSAGE_KEYS) for item in reply):
            read_output([_with_listed_calls(mapping(item.get("message")) or item) for item in reply], facts)
    elif isinstance(reply, str) and text(reply) and not reply.startswith(("{", "[")) and not facts.stops_for_tools:
        read_output([{"role": "assistant", "content": reply}], facts)


def _read_usage(usage: dict[str, Any], reply: dict[str, Any], facts: Facts) -> None:
    if facts.input_tokens is not None or facts.output_tokens is not None:
        return
    usage = usage or mapping(
        first(reply, "usage_metadata", "usage") or mapping(reply.get("llm_output")).get("token_usage")
    )
    facts.input_tokens = integer(first(usage, "input", "input_tokens", "prompt_tokens"))
    facts.output_tokens = integer(first(usage, "output", "output_tokens", "completion_tokens"))
    if "input" in usage and facts.input_tokens is not None and facts.output_tokens is not None:
        # Langfuse counts each token once: cached and reasoning tokens stand beside the others.
        counts = {key: integer(value) or 0 for key, value in usage.items() if key not in ("input", "output")}
        facts.input_tokens += sum(count for key, count in counts.items() if "input" in key)
        facts.output_tokens += sum(count for key, count in counts.items() if "output" in key)
        facts.cache_read_tokens = integer(
            first(usage, "input_cached_tokens", "input_cache_read", "cache_read_input_tokens")
        )
        facts.cache_write_tokens = integer(first(usage, "input_cache_creation", "cache_creation_input_tokens"))


DIALECT = Dialect(("langfuse.observation.", "langsmith.span.", "mlflow.span", "mlflow.chat."), classify, read)
