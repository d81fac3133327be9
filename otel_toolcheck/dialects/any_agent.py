"""Mozilla's any-agent, which has its own names for a model call, its output and a tool's arguments."""

from otel_toolcheck.dialects.facts import Dialect, Facts, Kind
from otel_toolcheck.dialects.model_calls import read_output
from otel_toolcheck.dialects.tools import read_arguments, read_result
from otel_toolcheck.messages.values import mapping, sequence, text
from otel_toolcheck.otlp.records import Span


def classify(span: Span) -> Kind | None:
    return "llm" if span.attributes.get("gen_ai.operation.name") == "call_llm" else None


def read(span: Span, facts: Facts) -> None:
    get = span.attributes.get
    if facts.kind == "agent" and "any_agent.version" in span.attributes:
        facts.traces_tools = True
    elif facts.kind == "tool":
        read_arguments(get("gen_ai.tool.args"), facts)
        read_result(get("gen_ai.output"), facts)
    elif facts.kind == "llm" and (output := text(get("gen_ai.output"))):
        listed = map(mapping, sequence(output) or ())
        calls = [
            {"name": call["tool.name"], "arguments": call.get("tool.args")} for call in listed if "tool.name" in call
        ]
        read_output([{"role": "assistant", "content": None if calls else output, "tool_calls": calls}], facts)


DIALECT = Dialect(("any_agent.", "gen_ai.tool.args", "gen_ai.output.type"), classify, read, scopes=("any_agent",))
