"""Spring AI 1 and 2. Their spans hold calls, but no messages. It is read after the conventions, and corrects them."""

from typing import Any

from otel_toolcheck.dialects.definitions import read_tool_set
from otel_toolcheck.dialects.facts import Dialect, Facts, Kind, Remedy
from otel_toolcheck.dialects.tools import read_arguments, read_result
from otel_toolcheck.messages.values import text
from otel_toolcheck.otlp.records import Span

_SCOPE = "org.springframework.boot"
_KINDS: dict[Any, Kind] = {"chat_client": "agent", "tool_call": "tool"}


def classify(span: Span) -> Kind | None:
    return _KINDS.get(text(span.attributes.get("spring.ai.kind")))


def read(span: Span, facts: Facts) -> None:
    get = span.attributes.get
    if facts.kind == "agent" and get("spring.ai.kind") == "chat_client":
        facts.name, facts.traces_tools = facts.name or "chat_client", True
        facts.conversation_id = text(get("spring.ai.chat.client.conversation.id")) or facts.conversation_id
    elif facts.kind == "tool":
        facts.name = text(get("spring.ai.tool.definition.name")) or facts.name
        facts.call_id = text(get("spring.ai.tool.call.id")) or facts.call_id
        read_arguments(get("spring.ai.tool.call.arguments"), facts)
        read_result(get("spring.ai.tool.call.result"), facts)
    elif facts.kind == "llm":
        read_tool_set(get("spring.ai.model.request.tool.names"), facts)
        # In Spring AI 1, which runs on Boot 3, the next call's counts may include these.
        if facts.stops_for_tools and span.scope_name == _SCOPE and span.scope_version.startswith("3."):
            facts.input_tokens = facts.output_tokens = None


_REMEDIES = (
    Remedy(_SCOPE, ("arguments", "results"), "spring.ai.tools.observations.include-content=true"),
    Remedy(_SCOPE, ("tokens",), "Spring AI 1 writes running totals in a tool loop, so use Spring AI 2"),
)

DIALECT = Dialect(("spring.ai.",), classify, read, scopes=(_SCOPE,), remedies=_REMEDIES)
