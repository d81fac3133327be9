"""The Vercel AI SDK's own attributes: version 6, and the legacy telemetry of version 7."""

from otel_toolcheck.dialects.definitions import read_tool_set
from otel_toolcheck.dialects.endings import read_totals, stops_for_tools
from otel_toolcheck.dialects.facts import CONTENT, Dialect, Facts, Kind, Remedy
from otel_toolcheck.dialects.model_calls import read_output, read_tool_choice, read_written_input
from otel_toolcheck.dialects.tools import read_arguments, read_result
from otel_toolcheck.messages.values import first, integer, sequence, text
from otel_toolcheck.otlp.records import Span

_AGENTS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")
METADATA = "ai.telemetry.metadata."
_CONVERSATION_KEYS = tuple(f"{METADATA}{key}" for key in ("conversationId", "sessionId", "threadId"))


def classify(span: Span) -> Kind | None:
    operation = text(span.attributes.get("ai.operationId")) or ""
    if operation.endswith((".doGenerate", ".doStream")):
        return "llm"
    return "tool" if operation == "ai.toolCall" else "agent" if operation in _AGENTS else None


def read(span: Span, facts: Facts) -> None:
    attributes = span.attributes
    get = attributes.get
    facts.conversation_id = text(first(attributes, *_CONVERSATION_KEYS))
    facts.agent = text(get("ai.telemetry.functionId"))
    if facts.kind == "agent":
        facts.traces_tools = True
        facts.ends_on_tool = stops_for_tools(get("ai.response.finishReason"))
        read_totals(get("ai.usage.inputTokens"), get("ai.usage.outputTokens"), facts)
    elif get("gen_ai.operation.name") == "agent_step":
        facts.is_step = True
    elif facts.kind == "tool":
        facts.name, facts.call_id = text(get("ai.toolCall.name")), text(get("ai.toolCall.id"))
        read_arguments(first(attributes, "ai.toolCall.args", "ai.toolCall.input"), facts)
        read_result(first(attributes, "ai.toolCall.result", "ai.toolCall.output"), facts)
    elif facts.kind == "llm":
        facts.provider = (text(get("ai.model.provider")) or "").partition(".")[0] or None
        facts.model = text(first(attributes, "ai.response.model", "ai.model.id"))
        facts.response_id = text(get("ai.response.id"))
        facts.input_tokens = integer(first(attributes, "ai.usage.inputTokens", "ai.usage.promptTokens"))
        facts.output_tokens = integer(first(attributes, "ai.usage.outputTokens", "ai.usage.completionTokens"))
        facts.cache_read_tokens = integer(get("ai.usage.cachedInputTokens"))
        read_written_input(get("ai.prompt.messages"), span.trace_id, facts)
        read_tool_set(get("ai.prompt.tools"), facts)
        read_tool_choice(get("ai.prompt.toolChoice"), facts)
        facts.stops_for_tools = stops_for_tools(get("ai.response.finishReason"))
        answer = first(attributes, "ai.response.text", "ai.response.object")
        # A reply with no calls has only its text.
        calls = sequence(get("ai.response.toolCalls", None if answer is None else []))
        if calls is not None:
            read_output([{"role": "assistant", "content": answer, "tool_calls": calls}], facts)


_REMEDIES = (
    *(
        Remedy(scope, CONTENT, "recordInputs and recordOutputs true in the telemetry settings")
        for scope in ("ai", "gen_ai")
    ),
)

DIALECT = Dialect(("ai.",), classify, read, scopes=("gen_ai",), remedies=_REMEDIES)
