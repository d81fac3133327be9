"""pydantic-ai's additions to the conventions, and its earlier formats."""

import re

from otel_toolcheck.dialects.endings import read_ending, read_totals
from otel_toolcheck.dialects.facts import CONTENT, Dialect, Facts, Kind, Remedy
from otel_toolcheck.dialects.model_calls import read_output
from otel_toolcheck.dialects.tools import read_arguments, read_result
from otel_toolcheck.messages.values import mapping, sequence, text
from otel_toolcheck.otlp.records import Span

_SCOPE = "pydantic-ai"
_OUTPUT_TOOL = re.compile(r'"output_tools": ?\[\s*\{')


def classify(span: Span) -> Kind | None:
    attributes = span.attributes
    unnamed = "gen_ai.operation.name" not in attributes
    return "agent" if unnamed and "agent_name" in attributes and "model_name" in attributes else None


def read(span: Span, facts: Facts) -> None:
    get = span.attributes.get
    if facts.kind == "agent" and span.scope_name == _SCOPE:
        facts.agent, facts.output = text(get("agent_name")), text(get("final_result"))
        facts.traces_tools = True
        read_totals(get("gen_ai.aggregated_usage.input_tokens"), get("gen_ai.aggregated_usage.output_tokens"), facts)
        read_ending(facts.output, facts)
        # A run that stops for approval returns the requests that wait.
        if {"calls", "approvals"} <= mapping(facts.output).keys():
            facts.paused, facts.output = True, None
    elif facts.kind == "tool":
        read_arguments(get("tool_arguments"), facts)
        read_result(get("tool_response"), facts)
        if "pydantic_ai.tool.deferral.name" in span.attributes:
            facts.paused = True
    elif facts.kind == "llm" and _OUTPUT_TOOL.search(text(get("model_request_parameters")) or ""):
        _read_structured_output(span, facts)


def _read_structured_output(span: Span, facts: Facts) -> None:
    """The framework takes a request for an output tool as the answer, with no span and no reply to the model."""
    listed = sequence(mapping(span.attributes["model_request_parameters"]).get("output_tools")) or ()
    output_tools = [mapping(tool).get("name") for tool in listed]
    read_output(sequence(span.attributes.get("gen_ai.output.messages")), facts)
    for request in facts.requests or ():
        request.server = request.server or request.name in output_tools


_PREFIXES = (
    "pydantic_ai.",
    "model_request_parameters",
    "operation.cost",
    "final_result",
    "all_messages_events",
    "tool_arguments",
    "tool_response",
)
_REMEDIES = (Remedy(_SCOPE, CONTENT, "InstrumentationSettings(include_content=True)"),)

DIALECT = Dialect(_PREFIXES, classify, read, scopes=(_SCOPE,), remedies=_REMEDIES)
