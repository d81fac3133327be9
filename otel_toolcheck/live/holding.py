"""Buffers spans by trace, in bounded memory, and decides when a trace has finished."""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from otel_toolcheck import names
from otel_toolcheck.dialects import kind_of
from otel_toolcheck.live.messages import TraceToJudge
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.otlp.sdk import from_readable

MAX_QUEUED_BYTES = 32 << 20
MAX_BUFFERED_BYTES = 32 << 20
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
class BufferedTrace:
    id: int
    ended: list[ReadableSpan] = field(default_factory=list)
    open: dict[int, ReadableSpan] = field(default_factory=dict)
    agent_spans: list[str] = field(default_factory=list)
    genai_scopes: set[str] = field(default_factory=set)
    size: int = 0
    last_span_at: float = 0.0
    sees_starts: bool = False  # we are told when its spans start, so we know when all have ended
    root_ended: bool = False  # its topmost span in this process has ended
    agent_ended_at: float | None = None  # since when an agent's end is the last that happened in its runs

    @property
    def closed(self) -> bool:
        return not self.open and (self.sees_starts or self.root_ended)


class TraceBuffer:
    """Any thread may put(). The rest is for one thread at a time."""

    def __init__(self) -> None:
        self.dropped = 0
        # Re-entrant, as a signal handler or the garbage collector may end a span in the midst of a put.
        self._lock = threading.RLock()
        self._queue: deque[tuple[ReadableSpan, bool, int]] = deque()
        self._queued_bytes = 0
        self._traces: OrderedDict[int, BufferedTrace] = OrderedDict()  # the longest quiet first
        self._buffered_bytes = 0
        self._judged: OrderedDict[int, None] = OrderedDict()
        self._incomplete: OrderedDict[int, tuple[str, int]] = OrderedDict()
        self._forgotten_ns = 0  # a trace that began before this may have been dropped from `_incomplete`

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
            self._mark_incomplete(span.context.trace_id if span.context else 0, _DROPPED)

    def after_fork(self) -> "TraceBuffer":
        """What is held is the parent's to judge. A run that the child carries on lacks those spans."""
        fresh = TraceBuffer()
        fresh._incomplete, fresh._forgotten_ns = self._incomplete, self._forgotten_ns
        queued = [span.context.trace_id for span, _, _ in self._queue if span.context and _kind(span) != "other"]
        held = [trace.id for trace in self._traces.values() if _has_genai(trace)]
        for trace_id in (*held, *queued):
            fresh._mark_incomplete(trace_id, _FORKED)
        return fresh

    def take(self, *, flushing: bool, everything: bool) -> list[tuple[BufferedTrace, bool]]:
        """Remove the traces that may have finished. Each comes with whether that is final."""
        now = time.monotonic()
        for _ in range(len(self._queue)):
            span, ended, size = self._queue.popleft()
            with self._lock:
                self._queued_bytes -= size
            try:
                self._add_to_trace(span, ended, size, now)
            except Exception:
                self.drop(span, ended=ended)
        due = []
        for trace in list(self._traces.values()):
            quiet = now - trace.last_span_at
            if trace.closed and (flushing or quiet >= _SETTLE_SECONDS):
                due.append((self._release(trace), True))
            elif everything or (quiet >= MAX_QUIET_SECONDS and not _is_idle(trace)):
                if trace.open and not (everything and _is_between_runs(trace)):
                    self._mark_incomplete(trace.id, _UNENDED)
                due.append((self._release(trace), True))
            elif _may_have_finished(trace, now, flushing):
                due.append((self._release(trace), False))
        while self._buffered_bytes > MAX_BUFFERED_BYTES:
            trace = next(iter(self._traces.values()))
            if trace.ended and _is_idle(trace):
                self._keep_open_spans(self._release(trace))
                continue
            if not trace.closed:
                self._mark_incomplete(trace.id, _EVICTED)
            due.append((self._release(trace), True))
        return [(trace, final) for trace, final in due if trace.genai_scopes]

    def to_judge(self, trace: BufferedTrace, *, final: bool) -> TraceToJudge:
        spans = [*map(from_readable, trace.ended), *_open_ancestors(trace)]
        with self._lock:
            incomplete_reason, _ = self._incomplete.get(trace.id, (None, 0))
            if incomplete_reason is None and min(span.start_ns for span in spans) < self._forgotten_ns:
                incomplete_reason = _DROPPED
        return TraceToJudge(
            f"{trace.id:032x}", spans, trace.agent_spans, final, incomplete_reason, trace.id in self._judged
        )

    def keep_waiting(self, trace: BufferedTrace) -> None:
        trace.agent_ended_at = None
        self._traces[trace.id] = trace
        self._buffered_bytes += trace.size

    def done(self, trace: BufferedTrace, *, final: bool) -> None:
        self._judged[trace.id] = None
        if len(self._judged) > MAX_REMEMBERED_TRACES:
            self._judged.popitem(last=False)
        if trace.open and not final:
            self._keep_open_spans(trace)

    def _keep_open_spans(self, trace: BufferedTrace) -> None:
        """More runs may follow under them."""
        size = _SPAN_BYTES * len(trace.open)
        self.keep_waiting(
            BufferedTrace(trace.id, open=trace.open, size=size, last_span_at=trace.last_span_at, sees_starts=True)
        )

    def _add_to_trace(self, span: ReadableSpan, ended: bool, size: int, now: float) -> None:
        context = span.context
        if context is None:
            return
        trace = self._traces.get(context.trace_id) or self._traces.setdefault(
            context.trace_id, BufferedTrace(context.trace_id)
        )
        self._traces.move_to_end(trace.id)
        trace.last_span_at = now
        if not ended:
            trace.sees_starts, trace.open[context.span_id] = True, span
        else:
            if trace.open.pop(context.span_id, None):
                size -= _SPAN_BYTES
            trace.ended.append(span)
            trace.root_ended = trace.root_ended or span.parent is None or span.parent.is_remote
            if (kind := _kind(span)) != "other":
                trace.genai_scopes.add(_scope(span))
                trace.agent_ended_at = now if _may_end_a_run(span, kind, trace.sees_starts) else None
                if kind == "agent":
                    trace.agent_spans.append(f"{context.span_id:016x}")
        trace.size += size
        self._buffered_bytes += size

    def _release(self, trace: BufferedTrace) -> BufferedTrace:
        del self._traces[trace.id]
        self._buffered_bytes -= trace.size
        return trace

    def _mark_incomplete(self, trace_id: int, reason: str) -> None:
        with self._lock:
            self._incomplete[trace_id] = self._incomplete.pop(trace_id, (reason,))[0], time.time_ns()
            if len(self._incomplete) > MAX_REMEMBERED_TRACES:
                _, (_, self._forgotten_ns) = self._incomplete.popitem(last=False)


def _may_end_a_run(span: ReadableSpan, kind: str, sees_starts: bool) -> bool:
    if sees_starts:
        return kind in ("agent", "chain")
    # Capture does not tell of spans that start, but marks those that nothing it records encloses.
    attributes = span.attributes or {}
    return bool(attributes.get(names.OUTERMOST, names.LLM_CALLS in attributes))


def _may_have_finished(trace: BufferedTrace, now: float, flushing: bool) -> bool:
    if trace.agent_ended_at is None:
        return False
    lingered = flushing or not trace.open or now - trace.agent_ended_at >= _LINGER_SECONDS
    return lingered and _is_between_runs(trace)


def _is_between_runs(trace: BufferedTrace) -> bool:
    """Whether all that is open is the application's own. Some emitters give a span its attributes only at its end."""
    if not trace.open:
        return True
    return (trace.agent_ended_at is not None or not trace.genai_scopes) and not any(
        _kind(span) != "other" or (not span.attributes and _scope(span) in trace.genai_scopes)
        for span in trace.open.values()
    )


def _has_genai(trace: BufferedTrace) -> bool:
    return bool(trace.genai_scopes) or any(_kind(span) != "other" for span in trace.open.values())


def _is_idle(trace: BufferedTrace) -> bool:
    """It goes on, and holds no part of a run."""
    return bool(trace.open) and not _has_genai(trace)


def _open_ancestors(trace: BufferedTrace) -> Iterator[Span]:
    """The application's open spans, for their labels. None may pass for the root, whose arrival ends a run."""
    for span in trace.open.values():
        if _kind(span) == "other":
            record = from_readable(_SpanSnapshot(span))
            record.parent_span_id = record.parent_span_id or _UNSEEN_PARENT
            yield record


class _SpanSnapshot(ReadableSpan):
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
