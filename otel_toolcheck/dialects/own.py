"""What our own capture adds to the conventions."""

from typing import Any, get_args

from otel_toolcheck import names
from otel_toolcheck.dialects.facts import Dialect, Facts, Kind, Remedy
from otel_toolcheck.dialects.model_calls import read_tool_choice
from otel_toolcheck.messages.text_requests import TextRequest
from otel_toolcheck.messages.user import bounded
from otel_toolcheck.messages.values import flag, integer, sequence, text
from otel_toolcheck.otlp.records import Span

_KINDS: dict[Any, Kind] = {"llm_call": "llm", "tool_use": "tool", "run": "agent"}


def classify(span: Span) -> Kind | None:
    return _KINDS.get(text(span.attributes.get(names.KIND)))


def read(span: Span, facts: Facts) -> None:
    get = span.attributes.get
    facts.intent = text(get(names.INTENT))
    facts.paused = flag(get(names.PAUSED)) or None
    if facts.kind == "agent":
        facts.input, facts.output = text(get(names.INPUT)), text(get(names.OUTPUT))
        facts.counted_llm_calls = integer(get(names.LLM_CALLS))
        facts.counted_tool_calls = integer(get(names.TOOL_CALLS))
        facts.abandoned = flag(get(names.ABANDONED)) or None
        facts.own_run = text(get(names.KIND)) == "run" or facts.counted_llm_calls is not None or None
        return
    facts.numbered_turn = integer(get(names.TURN))
    facts.numbered = None if facts.numbered_turn is None else 1
    if facts.kind == "llm":
        facts.earlier_turns = integer(get(names.EARLIER_TURNS))
        if (earlier := sequence(get(names.EARLIER_MESSAGES))) is not None:
            facts.said_earlier = bounded(map(text, reversed(earlier)))
        facts.system_fingerprint = text(get(names.SYSTEM_FINGERPRINT))
        facts.tools_fingerprint = text(get(names.TOOLS_FINGERPRINT))
        facts.replayed_results = integer(get(names.REPLAYED_RESULTS))
        read_tool_choice(get(names.TOOL_CHOICE), facts)
        facts.may_resume = flag(get(names.MAY_RESUME)) or None
        facts.asks_in_text = get(names.ASKS_IN_TEXT) if get(names.ASKS_IN_TEXT) in get_args(TextRequest) else None
    elif facts.kind == "other" and get(names.LOST_SPANS):
        facts.abandoned = True
    elif flag(get(names.REFUSED)):
        facts.refused = True
    elif flag(get(names.RESULT_IS_ERROR)):
        facts.error = True


_REMEDIES = (
    Remedy(names.SCOPE, ("arguments",), 'toolcheck.instrument(capture="args")'),
    Remedy(names.SCOPE, ("results",), 'toolcheck.instrument(results=["TOOL"]), or capture="all"'),
    Remedy(names.EXAMPLE_SCOPE, ("results",), "give that step of the example a `result`"),
    Remedy(names.SCOPE, ("output",), 'toolcheck.instrument(capture="all")'),
    Remedy(names.SCOPE, ("questions",), "toolcheck.instrument(questions=True)"),
    Remedy(names.SCOPE, ("input",), "toolcheck.run(input=...), or toolcheck.instrument(questions=True)"),
    Remedy(names.SCOPE, ("requests",), "call the model through a library that is covered, or add its own instrumentor"),
    Remedy(names.SCOPE, ("offered",), "name all the tools in each request, through a library that is covered"),
    Remedy(names.SCOPE, ("tokens",), 'stream_options={"include_usage": True} on streamed chat completions'),
)

DIALECT = Dialect(("toolcheck.",), classify, read, remedies=_REMEDIES)
