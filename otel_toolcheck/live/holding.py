"""Spans on their way to a verdict, in bounded memory, and the question of when a trace has finished."""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from otel_toolcheck import names
from otel_toolcheck.dialects import kind_of
from otel_toolcheck.live.messages import Case
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.otlp.sdk import from_readable

MAX_QUEUED_BYTES = 32 << 20
MAX_HELD_BYTES = 32 << 20
MAX_REMEMBERED_TRACES = 20_000
MAX_QUIET_SECONDS = 15 * 60.0
# A task that a request leaves behind gets this long to start its span.
_SETTLE_SECONDS = 0.5
# The same, under a span that stays open, such as a worker's or a websocket's.
_LINGER_SECONDS = 3.0
_SPAN_BYTES = 2000  # the SDK's objects, besides the text in them
_UNSEEN_PARENT = "f" * 16

_DROPPED = "the span processor was overloaded, and dropped spans"
_EVICTED = "the span processor had no room to wait for its end"
_UNENDED = "its trace had not ended when the span processor stopped waiting"
_FORKED = "it began in another process"


@dataclass(slots=True)
class Held:
    id: int
    ended: list[ReadableSpan] = field(default_factory=list)
    open: dict[int, ReadableSpan] = field(default_factory=dict)
    agent_spans: list[str] = field(default_factory=list)
    genai_scopes: set[str] = field(default_factory=set)
    size: int = 0
    last_heard: float = 0.0
    watched: bool = False  # we are told when its spans start, so we know when all have ended
    rooted: bool = False  # its topmost span in this process has ended
    agent_ended_at: float | None = None  # since when an agent's end is the last that happened in its runs

    @property
    def closed(self) -> bool:
        return not self.open and (self.watched or self.rooted)


class Holding:
    """Any thread may put(). The rest is for one thread at a time."""

    def __init__(self) -> None:
        self.dropped = 0
        # Re-entrant, as a signal handler or the garbage collector may end a span in the midst of a put.
        self._lock = threading.RLock()
        self._queue: deque[tuple[ReadableSpan, bool, int]] = deque()
        self._queued_bytes = 0
        self._traces: OrderedDict[int, Held] = OrderedDict()  # the longest quiet first
        self._held_bytes = 0
        self._judged: OrderedDict[int, None] = OrderedDict()
        self._spoilt: OrderedDict[int, tuple[str, int]] = OrderedDict()
        self._forgotten_ns = 0  # a trace that began before this may have been spoilt, for all we still know

    def put(self, span: ReadableSpan, *, ended: bool) -> None:
        size = _SPAN_BYTES
        if ended:
            size += _size(span.attributes) + sum(200 + _size(event.attributes) for event in span.events)
        with self._lock:
            if self._queued_bytes + size <= MAX_QUEUED_BYTES:
                self._queue.append((span, ended, size))
                self._queued_bytes += size
                return
        self.drop(span, ended=ended)

    def drop(self, span: ReadableSpan, *, ended: bool) -> None:
        with self._lock:
            self.dropped += ended
            self._spoil(span.context.trace_id if span.context else 0, _DROPPED)

    def after_fork(self) -> "Holding":
        """What is held is the parent's to judge. A run that the child carries on lacks those spans."""
        fresh = Holding()
        fresh._spoilt, fresh._forgotten_ns = self._spoilt, self._forgotten_ns
        queued = [span.context.trace_id for span, _, _ in self._queue if span.context and _kind(span) != "other"]
        held = [trace.id for trace in self._traces.values() if _has_genai(trace)]
        for trace_id in (*held, *queued):
            fresh._spoil(trace_id, _FORKED)
        return fresh

    def take(self, *, hurry: bool, everything: bool) -> list[tuple[Held, bool]]:
        """Remove the traces that may have finished. Each comes with whether that is final."""
        now = time.monotonic()
        for _ in range(len(self._queue)):
            span, ended, size = self._queue.popleft()
            with self._lock:
                self._queued_bytes -= size
            try:
                self._file(span, ended, size, now)
            except Exception:
                self.drop(span, ended=ended)
        due = []
        for trace in list(self._traces.values()):
            quiet = now - trace.last_heard
            if trace.closed and (hurry or quiet >= _SETTLE_SECONDS):
                due.append((self._release(trace), True))
            elif everything or (quiet >= MAX_QUIET_SECONDS and not _is_idle(trace)):
                if trace.open and not (everything and _is_between_runs(trace)):
                    self._spoil(trace.id, _UNENDED)
                due.append((self._release(trace), True))
            elif _may_have_finished(trace, now, hurry):
                due.append((self._release(trace), False))
        while self._held_bytes > MAX_HELD_BYTES:
            trace = next(iter(self._traces.values()))
            if trace.ended and _is_idle(trace):
                self._keep_open_spans(self._release(trace))
                continue
            if not trace.closed:
                self._spoil(trace.id, _EVICTED)
            due.append((self._release(trace), True))
        return [(trace, final) for trace, final in due if trace.genai_scopes]

    def case(self, trace: Held, *, final: bool) -> Case:
        spans = [*map(from_readable, trace.ended), *_open_ancestors(trace)]
        with self._lock:
            doubt, _ = self._spoilt.get(trace.id, (None, 0))
            if doubt is None and min(span.start_ns for span in spans) < self._forgotten_ns:
                doubt = _DROPPED
        return Case(f"{trace.id:032x}", spans, trace.agent_spans, final, doubt, trace.id in self._judged)

    def keep_waiting(self, trace: Held) -> None:
        trace.agent_ended_at = None
        self._traces[trace.id] = trace
        self._held_bytes += trace.size

    def done(self, trace: Held, *, final: bool) -> None:
        self._judged[trace.id] = None
        if len(self._judged) > MAX_REMEMBERED_TRACES:
            self._judged.popitem(last=False)
        if trace.open and not final:
            self._keep_open_spans(trace)

    def _keep_open_spans(self, trace: Held) -> None:
        """More runs may follow under them."""
        size = _SPAN_BYTES * len(trace.open)
        self.keep_waiting(Held(trace.id, open=trace.open, size=size, last_heard=trace.last_heard, watched=True))

    def _file(self, span: ReadableSpan, ended: bool, size: int, now: float) -> None:
        context = span.context
        if context is None:
            return
        trace = self._traces.get(context.trace_id) or self._traces.setdefault(context.trace_id, Held(context.trace_id))
        self._traces.move_to_end(trace.id)
        trace.last_heard = now
        if not ended:
            trace.watched, trace.open[context.span_id] = True, span
        else:
            if trace.open.pop(context.span_id, None):
                size -= _SPAN_BYTES
            trace.ended.append(span)
            trace.rooted = trace.rooted or span.parent is None or span.parent.is_remote
            if (kind := _kind(span)) != "other":
                trace.genai_scopes.add(_scope(span))
                trace.agent_ended_at = now if _may_end_a_run(span, kind, trace.watched) else None
                if kind == "agent":
                    trace.agent_spans.append(f"{context.span_id:016x}")
        trace.size += size
        self._held_bytes += size

    def _release(self, trace: Held) -> Held:
        del self._traces[trace.id]
        self._held_bytes -= trace.size
        return trace

    def _spoil(self, trace_id: int, reason: str) -> None:
        with self._lock:
            self._spoilt[trace_id] = self._spoilt.pop(trace_id, (reason,))[0], time.time_ns()
            if len(self._spoilt) > MAX_REMEMBERED_TRACES:
                _, (_, self._forgotten_ns) = self._spoilt.popitem(last=False)


def _may_end_a_run(span: ReadableSpan, kind: str, watched: bool) -> bool:
    if watched:
        return kind in ("agent", "chain")
    # Capture does not tell of spans that start, but marks those that nothing it records encloses.
    attributes = span.attributes or {}
    return bool(attributes.get(names.OUTERMOST, names.LLM_CALLS in attributes))


def _may_have_finished(trace: Held, now: float, hurry: bool) -> bool:
    if trace.agent_ended_at is None:
        return False
    lingered = hurry or not trace.open or now - trace.agent_ended_at >= _LINGER_SECONDS
    return lingered and _is_between_runs(trace)


def _is_between_runs(trace: Held) -> bool:
    """Whether all that is open is the application's own. Some emitters give a span its attributes only at its end."""
    if not trace.open:
        return True
    return (trace.agent_ended_at is not None or not trace.genai_scopes) and not any(
        _kind(span) != "other" or (not span.attributes and _scope(span) in trace.genai_scopes)
        for span in trace.open.values()
    )


def _has_genai(trace: Held) -> bool:
    return bool(trace.genai_scopes) or any(_kind(span) != "other" for span in trace.open.values())


def _is_idle(trace: Held) -> bool:
    """It goes on, and holds no part of a run."""
    return bool(trace.open) and not _has_genai(trace)


def _open_ancestors(trace: Held) -> Iterator[Span]:
    """The application's open spans, for their labels. None may pass for the root, whose arrival ends a run."""
    for span in trace.open.values():
        if _kind(span) == "other":
            record = from_readable(_Steady(span))
            record.parent_span_id = record.parent_span_id or _UNSEEN_PARENT
            yield record


class _Steady(ReadableSpan):
    """A copy of a span that another thread may still be changing."""

    def __init__(self, span: ReadableSpan) -> None:
        super().__init__(
            span.name,
            span.context,
            span.parent,
            span.resource,
            _attributes(span),
            start_time=span.start_time,
            end_time=time.time_ns(),
            instrumentation_scope=span.instrumentation_scope,
        )


def _attributes(span: ReadableSpan) -> dict[str, Any]:
    while True:
        try:
            return dict(span.attributes or {})
        except (KeyError, RuntimeError):  # changed while it was read
            if span.end_time is not None:
                return dict(span.attributes or {})


def _scope(span: ReadableSpan) -> str:
    return span.instrumentation_scope.name if span.instrumentation_scope else ""


def _kind(span: ReadableSpan) -> str:
    return kind_of(_attributes(span), span.name, _scope(span))


def _size(value: Any) -> int:
    if isinstance(value, str | bytes):
        return 50 + len(value)
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    return sum(map(_size, value.values())) if isinstance(value, Mapping) else 50
