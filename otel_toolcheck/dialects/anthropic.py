"""The spans that the Anthropic SDK emits by itself."""

from otel_toolcheck.dialects.facts import CONTENT, Dialect, Facts, Kind, Remedy
from otel_toolcheck.dialects.tools import read_result
from otel_toolcheck.otlp.records import Span


def classify(span: Span) -> Kind | None:
    return None


def read(span: Span, facts: Facts) -> None:
    if facts.kind == "agent":  # the tool runner
        facts.traces_tools = True
    elif facts.kind == "llm":
        facts.stops_for_tools = span.attributes.get("anthropic.message.stop_reason") == "tool_use" or None
    elif facts.kind == "tool":
        read_result(span.attributes.get("anthropic.tool_result.content"), facts)


_REMEDIES = (
    Remedy(
        "com.anthropic.sdk",
        tuple(gap for gap in CONTENT if gap != "offered"),
        "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content",
    ),
)

DIALECT = Dialect(("anthropic.",), classify, read, scopes=("com.anthropic.sdk.python",), remedies=_REMEDIES)
