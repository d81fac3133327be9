"""Spans of other emitters in the application's own tracing.

We read its current span to share its trace id, and watch its provider for GenAI spans. Those that duplicate
a call that we record are dropped; the others are copied, each under the run that it belongs to. Nothing of the
application's is changed.
"""

import weakref
from collections import OrderedDict
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.instrumentation.utils import is_instrumentation_enabled
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace import Span as SdkSpan

from otel_toolcheck import names
from otel_toolcheck.capture import forksafe, state
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.runs import Frame, Origin, Run
from otel_toolcheck.dialects import kind_of
from otel_toolcheck.otlp.sdk import from_readable, plain_attributes

_MAX_REMEMBERED = 20_000


_NO_TRACE = Origin()


@dataclass(slots=True, eq=False)
class _ForeignSpan:
    span: "weakref.ref[SdkSpan]"
    span_id: int
    parent: "_ForeignSpan | None"
    frame: Frame | None  # ours, when it started
    loop: Run | None  # the implicit run that its thread or task was in
    in_run: bool  # that frame was open, and a part of a run
    duplicate: bool
    kind: str | None = None  # once it has ended


_started: "OrderedDict[int, _ForeignSpan]" = OrderedDict()
_newest: ContextVar[_ForeignSpan | None] = ContextVar("toolcheck.foreign", default=None)
_genai_traces: OrderedDict[int, None] = OrderedDict()
_taken: OrderedDict[int, Path | None] = OrderedDict()
_watched: "weakref.WeakSet[Any]" = weakref.WeakSet()


def suppressed() -> bool:
    return not is_instrumentation_enabled()


def origin(kind: str | None = None, name: str | None = None) -> Origin:
    """Where we are in the application's trace. Its open spans of that kind and name duplicate our new one."""
    if kind and (newest := _newest.get()):  # some instrumentors never make their span current
        _mark_duplicate(newest, kind, name)
    context = trace.get_current_span().get_span_context()
    if not context.trace_id:
        return _NO_TRACE
    sampled, parent = context.trace_flags.sampled, context.span_id
    started = _started.get(parent)
    while started and kind and _mark_duplicate(started, kind, name):
        span = started.span()
        if not span or not span.parent:
            return _NO_TRACE  # the duplicate began this trace, so the application has none
        parent, started = span.parent.span_id, started.parent
    if above := _genai_ancestor(started):
        return Origin(context.trace_id, above.span_id, sampled, in_agent=True)
    return Origin(context.trace_id, parent, sampled)


def traced_tool() -> object:
    """The application's tool span that has just ended in this context and frame, if any. Compare it by identity."""
    started = _newest.get()
    while started and not (started.kind == "tool" and started.frame is state.frame.get()):
        started = started.parent
    return started


def has_genai_spans(origin: Origin) -> bool:
    return origin.in_agent or origin.trace in _genai_traces


def is_taken(span: ReadableSpan, db: Path) -> bool:
    """Whether capture has dealt with this span for that store, so that an exporter to it must not."""
    if span.instrumentation_scope and span.instrumentation_scope.name == names.SCOPE:
        return state.session is not None and state.session.db == db
    if span.context is None:
        return False
    if span.context.span_id in _started:  # a simple processor, ahead of ours
        return state.session is not None and state.session.db == db and _kind_of(span) != "other"
    return _taken.get(span.context.span_id) == db


@never_raises
def watch(provider: Any) -> None:
    """A processor cannot be removed, so ours is added once and idles when no session is in force."""
    if not hasattr(provider, "add_span_processor"):
        return
    if provider not in _watched:
        _watched.add(provider)
        provider.add_span_processor(_CopyingProcessor())
    if (session := state.session) and (resource := getattr(provider, "resource", None)):
        named = {"service.name": session.service} if session.service else {}
        session.output.resource = session.output.resource | plain_attributes(resource.attributes) | named


def _kind_of(span: ReadableSpan) -> str:
    scope = span.instrumentation_scope
    return kind_of(span.attributes or {}, span.name, scope.name if scope else "")


def _kind(started: _ForeignSpan) -> str:
    return started.kind or (_kind_of(span) if (span := started.span()) else "other")


def _mark_duplicate(started: _ForeignSpan, kind: str, name: str | None) -> bool:
    span = started.span()
    if span is None or started.kind is not None or _kind(started) != kind:
        return False
    said = (span.attributes or {}).get("gen_ai.tool.name" if kind == "tool" else "gen_ai.request.model")
    if kind == "tool" and (said or span.name) != name:
        return False
    # A gateway library writes provider/model where the SDK is told only the model.
    if kind == "llm" and said and name and name not in str(said) and str(said) not in name:
        return False
    if started.frame is not state.frame.get():  # one of our frames has opened inside it
        return False
    started.duplicate = True
    return True


def _genai_ancestor(started: _ForeignSpan | None, frame: Frame | None = None) -> _ForeignSpan | None:
    """The nearest span at or above this one that is copied, and that began inside `frame` if one is given."""
    while started and (frame is None or started.frame is frame):
        if not started.duplicate and _kind(started) != "other":
            return started
        started = started.parent
    return None


def _remember(table: OrderedDict[int, Any], key: int, value: Any) -> None:
    with forksafe.lock:
        table[key] = value
        if len(table) > _MAX_REMEMBERED:
            table.popitem(last=False)


class _CopyingProcessor(SpanProcessor):
    @never_raises
    def on_start(self, span: SdkSpan, parent_context: Context | None = None) -> None:
        if state.session is None:
            return
        frame, recent = state.frame.get(), state.recent.get()
        started = _ForeignSpan(
            weakref.ref(span),
            span.context.span_id,
            _started.get(span.parent.span_id) if span.parent else None,
            frame,
            recent[0] if recent and recent[0].is_open() else None,
            in_run=frame is not None and frame.takes_calls(),
            duplicate=state.calling.get(),
        )
        _remember(_started, started.span_id, started)
        _newest.set(started)

    @never_raises
    def on_end(self, span: ReadableSpan) -> None:
        session = state.session
        started = _started.get(span.context.span_id) if span.context else None
        if started is None or span.context is None:
            return
        try:
            started.kind = _kind_of(span)
            if session is None or started.kind == "other":
                return
            _remember(_taken, started.span_id, session.db)
        finally:
            with forksafe.lock:
                _started.pop(started.span_id, None)
        if started.duplicate:
            return
        _remember(_genai_traces, span.context.trace_id, None)
        copy = from_readable(span)
        if session.service:
            copy.resource["service.name"] = session.service
        frame = started.frame if started.in_run else None
        above = _genai_ancestor(started.parent, frame)
        if frame is None and (loop := _loop_of(started, span)):
            frame = loop.root
        if above:
            copy.parent_span_id = f"{above.span_id:016x}"
        elif frame:
            copy.parent_span_id = frame.span_id
        elif copy.parent_span_id:
            copy.attributes[names.OUTERMOST] = True
        if frame:
            frame.run.note_adopted_span()
            copy.trace_id = frame.run.trace_id
        if frame.run.kept if frame else session.output.keeps(copy.trace_id):
            session.output.emit(copy)
            if not (frame or above):
                session.output.run_ended()


def _loop_of(started: _ForeignSpan, span: ReadableSpan) -> Run | None:
    """The hand-written loop that a tool span, or a span inside one, belongs to."""
    top = started
    while above := _genai_ancestor(top.parent):
        top = above
    loop = top.loop
    if loop is None or _kind(top) != "tool" or span.context is None:
        return None
    own = top.span()
    began_its_trace = (span if top is started else own or span).parent is None
    return loop if began_its_trace or loop.app_trace == span.context.trace_id else None
