"""Mastra's OpenTelemetry exporter, before and since version 1."""

from typing import Any

from otel_toolcheck.dialects.facts import CONTENT, Dialect, Facts, Kind, Remedy
from otel_toolcheck.dialects.model_calls import read_output
from otel_toolcheck.dialects.tools import read_arguments, read_result
from otel_toolcheck.messages.values import first, flag, mapping, text
from otel_toolcheck.otlp.records import Span

_TYPE = "mastra.span.type"
_KINDS: dict[Any, Kind] = {"agent_run": "agent", "workflow_run": "agent", "tool_call": "tool", "mcp_tool_call": "tool"}


def classify(span: Span) -> Kind | None:
    step = text(span.attributes.get(_TYPE))
    # A step holds the requests, and the chat span inside it the model and tokens: the two are merged as duplicates.
    # Where steps have another operation, one chat span covers the whole loop instead.
    if step == "model_step" and span.attributes.get("gen_ai.operation.name") == "agent_step":
        return "llm"
    return _KINDS.get(step)


def read(span: Span, facts: Facts) -> None:
    attributes = span.attributes
    step = attributes.get(_TYPE)
    if step == "agent_run":
        facts.traces_tools, facts.name = True, text(attributes.get("gen_ai.agent.id"))
        asked = text(first(attributes, "mastra.agent_run.input", "input"))
        facts.input = None if asked and asked.startswith(("{", "[")) else asked
        facts.output = text(mapping(first(attributes, "mastra.agent_run.output", "output")).get("text"))
    elif facts.kind == "tool":
        read_arguments(attributes.get("gen_ai.tool.input"), facts)
        read_result(attributes.get("gen_ai.tool.output"), facts)
        facts.error = facts.error or not flag(attributes.get("gen_ai.tool.success", True)) or None
    elif facts.kind == "llm" and step in ("model_step", "model_inference"):
        facts.answers = []  # its input is a preview, with "[tool-result: NAME]" in place of each result
        reply = mapping(attributes.get("mastra.model_step.output"))
        if "toolCalls" in reply:
            read_output([{"role": "assistant", "content": reply.get("text"), "tool_calls": reply["toolCalls"]}], facts)


_REMEDIES = (Remedy("@mastra/", CONTENT, "leave hideInput and hideOutput out of tracingOptions"),)

DIALECT = Dialect(("mastra.",), classify, read, remedies=_REMEDIES)
