"""Telling a store which traces lost spans on the way, so that what is left of them is never judged as whole.

Our own runs count their calls, but other emitters' spans do not. So each such trace gets a note: one more small span.
"""

import contextlib
import math
import secrets
from collections import OrderedDict
from collections.abc import Iterable

from opentelemetry import metrics

from otel_toolcheck import names
from otel_toolcheck.otlp.records import Span

MAX_NOTES = 20_000
_NOTES_IN_A_BATCH = 1_000


class Losses:
    """The notes that are yet to be delivered. Any thread may call any method."""

    def __init__(self) -> None:
        self._notes: OrderedDict[str, Span] = OrderedDict()
        # When the spans ended whose notes had to be given up.
        self._forgotten_from: float = math.inf
        self._forgotten_to = 0

    def __bool__(self) -> bool:
        return bool(self._notes)

    def add(self, lost: Iterable[Span]) -> None:
        for span in lost:
            if span.trace_id not in self._notes:
                self._notes[span.trace_id] = _note(span)
                if len(self._notes) > MAX_NOTES:
                    with contextlib.suppress(KeyError):  # delivered meanwhile
                        self.give_up([self._notes.popitem(last=False)[1]])

    def batches(self) -> list[list[Span]]:
        """The notes to deliver before any later span."""
        notes = list(self._notes.values())
        return [notes[start : start + _NOTES_IN_A_BATCH] for start in range(0, len(notes), _NOTES_IN_A_BATCH)]

    def remove(self, notes: list[Span]) -> None:
        for note in notes:
            self._notes.pop(note.trace_id, None)

    def give_up(self, notes: list[Span]) -> None:
        """Forget which traces these were, and remember only when."""
        for note in notes:
            self._forgotten_from = min(self._forgotten_from, note.end_ns)
            self._forgotten_to = max(self._forgotten_to, note.end_ns)
        self.remove(notes)

    def with_notes(self, spans: list[Span]) -> list[Span]:
        """The spans, and a note for each trace that was open at the time of a forgotten loss."""
        if not self._forgotten_to:
            return spans
        first, last = self._forgotten_from, self._forgotten_to
        open_then = {span.trace_id: span for span in spans if span.start_ns <= last and span.end_ns >= first}
        return [*map(_note, open_then.values()), *spans]


def _note(lost: Span) -> Span:
    return Span(
        lost.trace_id,
        secrets.token_hex(8),
        lost.span_id,  # with no parent it would pass for the trace's root
        names.LOST_SPANS,
        start_ns=lost.end_ns,
        end_ns=lost.end_ns,
        attributes={names.LOST_SPANS: True},
        resource={"service.name": service} if (service := lost.resource.get("service.name")) else {},
        scope_name=names.SCOPE,
        flags=lost.flags,
    )


def count_lost(spans: int) -> None:
    """Add to the application's OpenTelemetry counter."""
    metrics.get_meter(names.SCOPE).create_counter("toolcheck.spans.lost", unit="{span}").add(spans)
