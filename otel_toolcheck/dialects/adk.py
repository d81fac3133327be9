"""Google's Agent Development Kit."""

from otel_toolcheck.dialects.conventions import CONTENT_VARIABLE
from otel_toolcheck.dialects.facts import CONTENT, Dialect, Facts, Kind, Remedy
from otel_toolcheck.dialects.model_calls import read_request_body, read_response_body
from otel_toolcheck.dialects.tools import read_arguments, read_result
from otel_toolcheck.messages.values import mapping, text
from otel_toolcheck.otlp.records import Span

_KEY = "gcp.vertex.agent."
_CONFIRMATION = "requires confirmation"


def classify(span: Span) -> Kind | None:
    attributes = span.attributes
    # A summary of a parallel turn, beside the spans of its calls.
    if attributes.get("gen_ai.tool.name") == "(merged tools)" or span.name == "execute_tool (merged)":
        return "other"
    if "gen_ai.operation.name" in attributes:
        return None
    if f"{_KEY}tool_call_args" in attributes:
        return "tool"
    if f"{_KEY}llm_request" in attributes and span.name == "call_llm":
        return "llm"
    # The agents of one invocation may be siblings under this span.
    return "chain" if span.name == "invocation" else None


def read(span: Span, facts: Facts) -> None:
    get = span.attributes.get
    facts.conversation_id = text(get(f"{_KEY}session_id"))
    if facts.kind == "agent":
        facts.traces_tools = True
    elif facts.kind == "llm":
        read_request_body(get(f"{_KEY}llm_request"), facts)
        read_response_body(get(f"{_KEY}llm_response"), facts)
        for request in facts.requests or ():
            if request.args is None:
                request.args, request.args_state = "{}", "whole"
    elif facts.kind == "tool":
        arguments, response = get(f"{_KEY}tool_call_args"), get(f"{_KEY}tool_response")
        # With content off, both are written as {}.
        if arguments != "{}" or response != "{}":
            read_arguments(arguments, facts)
            read_result(response, facts)
        if _CONFIRMATION in (text(mapping(response or get("gen_ai.tool.call.result")).get("error")) or ""):
            facts.paused = True


_REMEDIES = (Remedy("gcp.vertex.agent", CONTENT, f"{CONTENT_VARIABLE}=SPAN_ONLY"),)

DIALECT = Dialect((_KEY,), classify, read, scopes=("gcp.vertex.agent",), remedies=_REMEDIES)
