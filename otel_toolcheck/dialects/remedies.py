"""The setting that would record what a run lacks."""

import re
from collections.abc import Sequence

from otel_toolcheck.dialects.conventions import CONTENT_VARIABLE
from otel_toolcheck.dialects.facts import CONTENT
from otel_toolcheck.dialects.reader import DIALECTS

_INSTRUMENT = "add toolcheck.instrument() to the service"
_FOR_ANY_EMITTER = {
    **dict.fromkeys(CONTENT, f"turn on the emitter's content (often {CONTENT_VARIABLE}=SPAN_ONLY), or {_INSTRUMENT}"),
    "calls": "decorate the tools with @toolcheck.tool, or instrument the agent framework",
    "offered": _INSTRUMENT,
    "tokens": "have the provider report usage (for streams, stream_options.include_usage)",
    "functions": "decorate the tools with @toolcheck.tool",
    "intent": "toolcheck.run(intent=...), or toolcheck settings intent_attribute=NAME",
    "conversation": "toolcheck.run(conversation_id=...), or toolcheck settings conversation_attribute=NAME",
}


LANGUAGE = "telemetry.sdk.language"
# Our capture is for Python. Elsewhere, the spans need the attributes of the GenAI conventions.
_OUTSIDE_PYTHON = {
    "requests": "record gen_ai.output.messages on model spans",
    "output": "record gen_ai.output.messages on model spans",
    "calls": "give each tool call a span with gen_ai.operation.name=execute_tool and gen_ai.tool.name",
    "arguments": "record gen_ai.tool.call.arguments on tool spans",
    "results": "record gen_ai.tool.call.result on tool spans",
    "input": "record gen_ai.input.messages on model spans",
    "questions": "record gen_ai.input.messages on model spans",
    "offered": "record gen_ai.tool.definitions on model spans",
    "tokens": "record gen_ai.usage.input_tokens and gen_ai.usage.output_tokens on model spans",
    "functions": "record code.function.name on tool spans",
    "intent": "set an attribute on the run's span, and name it with toolcheck settings intent_attribute=NAME",
    "conversation": "record gen_ai.conversation.id, or toolcheck settings conversation_attribute=NAME",
}
# For spans that do not name their language: scopes are usually named as its packages are.
_OTHER_SCOPES = re.compile(
    r"@|(ai|gen_ai|gemini-cli)$|com\.anthropic\.claude_code|(org|io|dev|go)\.|github\.com/|Microsoft\."
)
_NEEDED_FOR_A_RUN = (
    "gen_ai.operation.name set to chat on model spans, to execute_tool (with gen_ai.tool.name) on tool spans, "
    "or to invoke_agent on the span around them"
)


def _is_python(emitters: Sequence[str], language: str | None) -> bool:
    return language == "python" if language else not any(map(_OTHER_SCOPES.match, emitters))


def needed_for_a_run(scope: str, language: str | None) -> str:
    """What the spans of a scope that gave no run would need."""
    return f"{_NEEDED_FOR_A_RUN}; or {_INSTRUMENT}" if _is_python([scope], language) else _NEEDED_FOR_A_RUN


def remedy(gap: str, emitters: Sequence[str], language: str | None = None) -> str:
    """`gap` is a key of the table above, `emitters` a run's instrumentation scopes, and `language` their SDK's."""
    known = [
        fix.setting
        for dialect in DIALECTS
        for fix in dialect.remedies
        if gap in fix.gaps and any(scope.startswith(fix.scope) for scope in emitters)
    ]
    if not known and not _is_python(emitters, language):
        return _OUTSIDE_PYTHON[gap]
    return "; or ".join(dict.fromkeys(known)) or _FOR_ANY_EMITTER[gap]
