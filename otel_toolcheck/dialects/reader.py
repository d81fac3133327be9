"""From a span to its facts, through the dialects that apply to it."""

import logging
import re
import traceback
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from otel_toolcheck import names
from otel_toolcheck.dialects import (
    adk,
    anthropic,
    any_agent,
    billing,
    claude_code,
    conventions,
    gemini_cli,
    logfire,
    mastra,
    mcp,
    openinference,
    openllmetry,
    own,
    platforms,
    pydantic_ai,
    spring_ai,
    strands,
    vercel,
)
from otel_toolcheck.dialects.definitions import Definition
from otel_toolcheck.dialects.facts import Dialect, Facts, Kind
from otel_toolcheck.dialects.memory import Memory, memory
from otel_toolcheck.dialects.model_calls import settle_requests
from otel_toolcheck.messages.masks import mark_masks
from otel_toolcheck.messages.values import flag, mapping, text
from otel_toolcheck.otlp.records import STATUS_ERROR, Span

# The conventions fill in only what the more specific dialects left unset, and a platform's record what is left then.
DIALECTS = tuple(
    module.DIALECT
    for module in (
        own,
        claude_code,
        gemini_cli,
        mastra,
        adk,
        mcp,
        openinference,
        openllmetry,
        vercel,
        strands,
        pydantic_ai,
        logfire,
        anthropic,
        any_agent,
        conventions,
        spring_ai,
        platforms,
        billing,
    )
)

# A run keeps the application's own short attributes as labels, and of the emitters' only these.
_EMITTER_LABELS = (
    "gen_ai.agent.id",
    "gen_ai.agent.version",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    vercel.METADATA,
    openllmetry.PROPERTY,
)
_NO_LABELS = ("code.", "error.", "exception.", "otel.", *(prefix for d in DIALECTS for prefix in d.prefixes))
_FLATTENED = (*openinference.FLATTENED, *openllmetry.FLATTENED)
_CALL_IDS = ("gen_ai.tool.call.id", "tool_use_id", "tool_call_id", "tool_call.id")
_EXECUTION = re.compile(r"(?i)tool[._ ](?:execution|execute|run)\b|^(?:execute|run)[._ ]tool\b")
_FEW_KEYS = 64
_LONGEST_LABEL = 256
_LONGEST_ERROR = 500

# Frameworks stop for approval, and LangGraph hands off, by raising.
_PAUSE = re.compile(r"(?:\w+\.)*(GraphInterrupt|NodeInterrupt|InterruptException|ApprovalRequired|CallDeferred)\b")
_JUMP = re.compile(r"(?:\w+\.)*ParentCommand\b")
# The OpenAI Agents SDK opens a tool's span before it asks for approval, whoever instruments it.
_AGENTS_SDK = ".openai_agents"
_PAUSE_BY_VALUE = ("(Interrupt(", "[Interrupt(")


class _Shape(msgspec.Struct, frozen=True, gc=False):
    dialects: tuple[Dialect, ...]
    labels: tuple[str, ...]
    names_function: bool


def _shape(scope: str, keys: Collection[str]) -> _Shape:
    """The dialects and label keys for a span with these attribute keys. Few sets of keys occur, so it is cached."""
    if len(keys) <= _FEW_KEYS:
        return _known_shape(scope, *keys)
    # A flattened history has new keys at every turn, which would defeat the cache. Its prefix stands in for them.
    joined = "\n".join(("", *keys))
    kept = [key for key in keys if not key.startswith(_FLATTENED)]
    kept += [prefix for prefix in _FLATTENED if f"\n{prefix}" in joined]
    return (_known_shape if len(kept) <= _FEW_KEYS else _new_shape)(scope, *kept)


def _new_shape(scope: str, *keys: str) -> _Shape:
    matching = (d for d in DIALECTS if scope in d.scopes or any(key.startswith(d.prefixes) for key in keys))
    labels = (key for key in keys if key.startswith(_EMITTER_LABELS) or not key.startswith(_NO_LABELS))
    return _Shape(tuple(matching), tuple(labels), names.FUNCTION in keys or "code.function" in keys)


_known_shape = lru_cache(maxsize=2048)(_new_shape)


def _classify(span: Span, shape: _Shape) -> Kind:
    for dialect in shape.dialects:
        if kind := dialect.classify(span):
            return kind
    return "other"


def kind_of(attributes: Mapping[str, Any], name: str = "", scope: str = "") -> Kind:
    return _classify(Span("", "", name=name, attributes=dict(attributes), scope_name=scope), _shape(scope, attributes))


def is_genai(attributes: Mapping[str, Any], name: str = "", scope: str = "") -> bool:
    """Whether a span is a model call, a tool call, or a part of an agent around them."""
    return "gen_ai.operation.name" in attributes or kind_of(attributes, name, scope) != "other"


class Reader:
    """Reads spans, and gathers the tool definitions that they offer.

    A span's facts depend on that span alone. Reading a trace's spans in order, with one Reader, is only faster.
    """

    def __init__(self, intent_attribute: str = "", conversation_attribute: str = "") -> None:
        self._intent_attribute = intent_attribute
        self._conversation_attribute = conversation_attribute
        self._memory = Memory()
        self.tool_sets: dict[str, list[Definition]] = self._memory.tool_sets

    def read_all(self, spans: Iterable[Span]) -> list[Facts]:
        """The facts of each span. What cannot be read of one counts as lost, so that its run is not judged whole."""
        remembering = memory.set(self._memory)
        try:
            read = []
            for span in spans:
                read.append(facts := Facts())
                try:
                    self._read(span, facts)
                except MemoryError:  # no fault of the span's, so it must not become one of its facts
                    raise
                except Exception as error:  # no span may stop a landing
                    _note_fault(error, facts)
                    facts.kind, facts.dropped_labels = facts.kind or "other", True
            return read
        finally:
            memory.reset(remembering)

    def _read(self, span: Span, facts: Facts) -> None:
        attributes = span.attributes
        scope = span.scope_name
        shape = _known_shape(scope, *attributes) if len(attributes) <= _FEW_KEYS else _shape(scope, attributes)
        facts.kind = kind = _classify(span, shape)
        if span.dropped_attributes:
            facts.lossy = kind in ("llm", "tool") or None
            facts.dropped_labels = True
        try:
            for dialect in shape.dialects:
                dialect.read(span, facts)
        except MemoryError:
            raise
        except Exception as error:  # its status and labels can still be read
            _note_fault(error, facts)
        else:
            if facts.args is not None:
                facts.lossy = None
        failed = span.status_code == STATUS_ERROR or bool(attributes.get("error.type"))
        if span.events and kind == "tool" and not failed:
            failed = any(flag(event.attributes.get("exception.escaped")) for event in span.events)
        if failed or span.events:
            _read_error_or_pause(span, facts, failed)
        if kind == "llm":
            settle_requests(facts)
            # No reply costs nothing: emitters write zeros where a stream gave no usage.
            if facts.input_tokens == 0 and not facts.output_tokens and not (facts.error or facts.cache_read_tokens):
                facts.input_tokens = facts.output_tokens = None
        elif kind == "tool":
            if facts.result is None and scope.endswith(_AGENTS_SDK) and facts.args and not facts.handoff:
                facts.unfinished = True
            if shape.names_function:
                facts.function = _function(attributes)
        elif facts.error and kind != "agent" and _runs_a_tool(span):
            facts.fails_tool = True
        if facts.input or facts.output:
            facts.input, facts.output = mark_masks(facts.input), mark_masks(facts.output)
        if shape.labels:
            facts.labels = _labels(attributes, shape.labels)
            if not facts.conversation_id and "session.id" in attributes:
                facts.conversation_id = text(attributes["session.id"])
        if self._intent_attribute:
            facts.intent = _attribute_text(span, self._intent_attribute) or facts.intent
        if self._conversation_attribute:
            facts.conversation_id = _attribute_text(span, self._conversation_attribute)


def _runs_a_tool(span: Span) -> bool:
    """Whether a span below a tool's is the execution itself. Others, such as a retried request, may fail alone."""
    return not span.attributes.keys().isdisjoint(_CALL_IDS) or bool(_EXECUTION.search(span.name))


def _note_fault(error: Exception, facts: Facts) -> None:
    facts.unreadable = facts.kind != "other" or None
    place = traceback.extract_tb(error.__traceback__)[-1]
    _log_once(type(error).__name__, f"{Path(place.filename).name}:{place.lineno}")


@lru_cache(maxsize=256)
def _log_once(kind: str, place: str) -> None:
    """Without the error's text, which may quote the span."""
    logging.getLogger("otel_toolcheck").warning(
        "A span could not be read (%s at %s). It is kept, and its run is incomplete.", kind, place
    )


def _labels(attributes: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any] | None:
    labels = {}
    for key in keys:
        value = attributes[key]
        if len(value) <= _LONGEST_LABEL if isinstance(value, str) else isinstance(value, int | float):
            labels[key] = names.MASKED if type(value) is str and value and text(value) is None else value
    return labels or None


def _function(attributes: dict[str, Any]) -> str | None:
    # Beside Logfire's attributes, these name the line that opened the span, not the tool.
    if any(key.startswith(logfire.PREFIX) for key in attributes):
        return None
    older = ".".join(part for key in ("code.namespace", "code.function") if (part := text(attributes.get(key))))
    return text(attributes.get(names.FUNCTION)) or older or None


def _read_error_or_pause(span: Span, facts: Facts, failed: bool) -> None:
    raised = next((event.attributes for event in reversed(span.events) if event.name == "exception"), {})
    kinds = [
        text(span.attributes.get("error.type")) or "",
        text(raised.get("exception.type")) or "",
        span.status_message,
    ]
    if facts.paused or any(_PAUSE.match(kind) for kind in kinds) or kinds[-1].startswith(_PAUSE_BY_VALUE):
        facts.paused, facts.error = True, None
    elif failed and not any(_JUMP.match(kind) for kind in kinds):
        facts.error = True
        said = text(raised.get("exception.message")) or span.status_message or kinds[0]
        facts.error_message = said.partition("Traceback (most recent call last)")[0][:_LONGEST_ERROR] or None


def _attribute_text(span: Span, key: str) -> str | None:
    """An attribute of the span or its resource, or a key inside one that holds JSON, such as metadata.intent."""
    if (value := span.attributes.get(key, span.resource.get(key))) is not None:
        return text(value)
    outer, _, inner = key.rpartition(".")
    return text(mapping(span.attributes.get(outer)).get(inner))
