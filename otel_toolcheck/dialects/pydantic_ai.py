"""pydantic-ai's additions to the conventions, its earlier formats, and Logfire's provider spans."""

from otel_toolcheck.dialects.conventions import read_events
from otel_toolcheck.dialects.exchange import read_request_body, read_response_body
from otel_toolcheck.dialects.facts import CONTENT, Dialect, Facts, Kind, Remedy
from otel_toolcheck.dialects.tools import read_arguments, read_result
from otel_toolcheck.dialects.values import mapping, sequence, text
from otel_toolcheck.otlp.records import Event, Span

CALL_SITE_PREFIX = "logfire."


def classify(span: Span) -> Kind | None:
    attributes = span.attributes
    if "gen_ai.operation.name" in attributes:
        return None
    if "agent_name" in attributes and "model_name" in attributes:
        return "agent"
    return "llm" if "messages" in mapping(attributes.get("request_data")) else None


def read(span: Span, facts: Facts) -> None:
    attributes = span.attributes
    get = attributes.get
    if facts.kind == "agent" and span.scope_name == "pydantic-ai":
        facts.agent, facts.output = text(get("agent_name")), text(get("final_result"))
        facts.traces_tools = True
    elif facts.kind == "tool":
        read_arguments(get("tool_arguments"), facts)
        read_result(get("tool_response"), facts)
        if "pydantic_ai.tool.deferral.name" in attributes:
            facts.paused = True
    elif facts.kind == "llm" and "gen_ai.output.messages" not in attributes:
        listed = [mapping(event) for event in sequence(get("events")) or ()]
        read_events([Event(str(event.get("event.name")), attributes=event) for event in listed], facts)
        read_request_body(get("request_data"), facts)
        read_response_body(get("response_data"), facts)


_REMEDIES = (Remedy("pydantic-ai", CONTENT, "InstrumentationSettings(include_content=True)"),)

DIALECT = Dialect(
    (
        "pydantic_ai.",
        "logfire.",
        "model_request_parameters",
        "operation.cost",
        "final_result",
        "all_messages_events",
        "request_data",
        "response_data",
        "tool_arguments",
        "tool_response",
    ),
    classify,
    read,
    scopes=("pydantic-ai",),
    remedies=_REMEDIES,
)
