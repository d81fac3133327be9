"""Strands Agents."""

from otel_toolcheck.dialects.definitions import read_tool_set
from otel_toolcheck.dialects.endings import stops_for_tools
from otel_toolcheck.dialects.facts import Dialect, Facts, Kind, Remedy
from otel_toolcheck.dialects.tools import read_arguments, read_result
from otel_toolcheck.messages.values import first
from otel_toolcheck.otlp.records import Span


def classify(span: Span) -> Kind | None:
    return "agent" if span.attributes.get("gen_ai.operation.name") in ("invoke_swarm", "invoke_graph") else None


def read(span: Span, facts: Facts) -> None:
    attributes = span.attributes
    if facts.kind == "agent":
        facts.traces_tools = True
        read_tool_set(first(attributes, "gen_ai.tool.definitions", "gen_ai.agent.tools"), facts)
        reasons = [event.attributes.get("finish_reason") for event in span.events if event.name == "gen_ai.choice"]
        facts.ends_on_tool = stops_for_tools(reasons)
    elif span.name == "execute_event_loop_cycle":
        facts.is_step = True
    elif facts.kind == "tool":
        facts.error = facts.error or attributes.get("gen_ai.tool.status") == "error"
        facts.unfinished = "gen_ai.tool.status" not in attributes and "tool.status" not in attributes
        # On a tool span these two events hold the arguments and the result, whatever their names say.
        for event in span.events:
            if event.name == "gen_ai.tool.message":
                read_arguments(event.attributes.get("content"), facts)
            elif event.name == "gen_ai.choice":
                read_result(event.attributes.get("message"), facts)


_REMEDIES = (
    Remedy(
        "strands.", ("offered",), "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental,gen_ai_tool_definitions"
    ),
)

DIALECT = Dialect(("event_loop.", "gen_ai.event.", "gen_ai.agent.tools"), classify, read, remedies=_REMEDIES)
