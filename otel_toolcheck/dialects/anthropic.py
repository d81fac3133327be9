"""The spans that the Anthropic SDK emits by itself."""

from otel_toolcheck.dialects.facts import Dialect, Facts, Kind
from otel_toolcheck.dialects.tools import read_result
from otel_toolcheck.otlp.records import Span


def classify(span: Span) -> Kind | None:
    return None


def read(span: Span, facts: Facts) -> None:
    if facts.kind == "agent":  # the tool runner
        facts.traces_tools = True
    elif facts.kind == "tool":
        read_result(span.attributes.get("anthropic.tool_result.content"), facts)


DIALECT = Dialect(("anthropic.",), classify, read, scopes=("com.anthropic.sdk.python",))
