"""A span as it was sent, as far as that can be told from what Phoenix gives back."""

from otel_toolcheck import names
from otel_toolcheck.dialects.flattened import unflatten
from otel_toolcheck.messages.values import canonical, mapping
from otel_toolcheck.otlp.records import Attributes, Span

_OPENINFERENCE = "openinference.instrumentation"
_KIND = "openinference.span.kind"
# Phoenix splits these into a key for each of their parts.
_LISTS = ("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions", "gen_ai.tool.definitions")
_MAPS = ("metadata", "gen_ai.tool.call.arguments", "gen_ai.tool.call.result")
# It translates a span with one of these into OpenInference's keys, which say less and would be read first.
_TRANSLATED_FROM = ("gen_ai.operation.name", "gen_ai.request.model", "gen_ai.tool.name", "gen_ai.tool.call.id")
_TRANSLATION = (
    _KIND,
    *(f"llm.{key}" for key in ("input_messages.", "output_messages.", "tools.", "token_count.", "model_name")),
    *(f"llm.{key}" for key in ("provider", "system", "invocation_parameters", "finish_reason")),
    *(f"tool.{key}" for key in ("name", "description", "id", "parameters")),
    "output.value",
    "output.mime_type",
)
_LLAMA_INDEX = ("FunctionAgent.run", "ReActAgent.run", "AgentWorkflow.run", "Tool.call", "Tool.acall")


def restore(span: Span, kind: str) -> None:
    """`kind` is Phoenix's column `span_kind`."""
    attributes = span.attributes
    if kind and kind != "UNKNOWN":
        attributes.setdefault(_KIND, kind)
    _join_parts(attributes)
    if _is_translated(attributes):
        span.attributes = {key: value for key, value in attributes.items() if not key.startswith(_TRANSLATION)}
    span.scope_name = span.scope_name or _likely_scope(span)


def _join_parts(attributes: Attributes) -> None:
    for name in (*_LISTS, *_MAPS):
        parts = {key: attributes.pop(key) for key in [*attributes] if key.startswith(f"{name}.")}
        if name in _MAPS:  # as the only item of a list
            parts = {f"{name}.0{key.removeprefix(name)}": value for key, value in parts.items()}
        if parts and (listed := unflatten(parts, f"{name}.")):
            attributes.setdefault(name, canonical(listed[0] if name in _MAPS else listed))


def _is_translated(attributes: Attributes) -> bool:
    """A translation has no `input.value`, and no output that the original lacks."""
    if "input.value" in attributes or not any(key.startswith("gen_ai.") for key in attributes):
        return False
    if _KIND in attributes and attributes.keys().isdisjoint(_TRANSLATED_FROM):
        return False
    if "gen_ai.output.messages" in attributes or "gen_ai.tool.call.result" in attributes:
        return True
    output = attributes.get("output.value")
    only_names_reply = output is None or set() < mapping(output).keys() <= {"id", "model"}
    return only_names_reply and not any(key.startswith("llm.output_messages.") for key in attributes)


def _likely_scope(span: Span) -> str:
    """Phoenix keeps no scope. These are the emitters whose spans are misread without theirs, by their marks."""
    attributes = span.attributes
    if _KIND not in attributes:
        if names.KIND in attributes:
            return names.SCOPE
        if span.name.startswith(("anthropic.messages.", "anthropic.custom_tool_use")):
            return "com.anthropic.sdk.python"
        if "logfire.msg_template" in attributes and span.name.startswith(
            ("OpenAI Agents", "Agent run:", "Function:", "Handoff:")
        ):
            return "logfire.openai_agents"
        return "pydantic-ai" if attributes.keys() >= {"agent_name", "logfire.msg"} else ""
    metadata = mapping(attributes.get("metadata"))
    if span.name == "LangGraph" or any(key.startswith(("langgraph_", "ls_", "lc_")) for key in metadata):
        return f"{_OPENINFERENCE}.langchain"
    if attributes[_KIND] in ("AGENT", "TOOL") and attributes.get("llm.system") == "openai":
        return f"{_OPENINFERENCE}.openai_agents"
    if "._prepare" in span.name or span.name.endswith(_LLAMA_INDEX):
        return f"{_OPENINFERENCE}.llama_index"
    return _OPENINFERENCE
