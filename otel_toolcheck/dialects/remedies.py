"""The setting that would record what a run lacks."""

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


def remedy(gap: str, emitters: Sequence[str]) -> str:
    """`gap` is a key of the table above, and `emitters` a run's instrumentation scopes."""
    known = [
        fix.setting
        for dialect in DIALECTS
        for fix in dialect.remedies
        if gap in fix.gaps and any(scope.startswith(fix.scope) for scope in emitters)
    ]
    return "; or ".join(dict.fromkeys(known)) or _FOR_ANY_EMITTER[gap]
