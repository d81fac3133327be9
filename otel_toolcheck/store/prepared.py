"""The part of a landing that needs no store, done as if every trace were new."""

from collections.abc import Collection, Mapping, Sequence
from typing import Self

import msgspec

from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.store.facts import FactTables
from otel_toolcheck.store.inbox import Inbox, InboxFile
from otel_toolcheck.store.lines import Lines
from otel_toolcheck.store.rows import encode_lines

_decode_spans = msgspec.json.Decoder(Span).decode_lines


class Prepared:
    """Spans are taken a few at a time, and kept only as JSON lines and facts: as objects they would outgrow the
    processor's caches, which makes everything after them slower."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        self.facts = FactTables(settings)
        self.logs: list[LogEvent] = []
        self.offered = 0  # spans, repeats included
        self.span_lines = Lines()
        self.files: list[tuple[InboxFile, str | None]] = []  # that it was read from, each with what is wrong with it
        self._traces_of_spans: dict[str, str] = {}  # by span key, in the order of the lines

    @property
    def spans(self) -> int:
        return len(self._traces_of_spans)

    @property
    def records(self) -> int:
        return self.spans + len(self.logs)

    def traces(self) -> set[str]:
        return {*self._traces_of_spans.values(), *(log.trace_id for log in self.logs)}

    def add(self, spans: Sequence[Span], logs: Sequence[LogEvent] = ()) -> Self:
        self.offered += len(spans)
        self.logs += logs
        seen, new = self._traces_of_spans, []
        for span in spans:
            if (key := span.trace_id + span.span_id) not in seen:
                seen[key] = span.trace_id
                new.append(span)
        self.span_lines.add(encode_lines(new))
        self.facts.read(new)
        return self

    def finish(self) -> Self:
        """Call it once all is added."""
        self.logs = _unknown_logs(self.logs, ())
        self._read_again({log.trace_id for log in self.logs}, self.logs)
        self.facts.link()
        return self

    def obey(self, settings: Mapping[str, str]) -> None:
        if not self.facts.obeys(settings):
            self.facts = FactTables(settings)
            self._read_again(self.traces(), self.logs)

    def join(self, stored_spans: Sequence[Span], stored_logs: Sequence[LogEvent]) -> None:
        """Drop what the store has already. The facts of a trace that grows then cover what is stored of it too."""
        self.logs = _unknown_logs(self.logs, stored_logs)
        stored = {span.trace_id + span.span_id for span in stored_spans}
        if repeated := {trace for key, trace in self._traces_of_spans.items() if key in stored}:
            self.span_lines = Lines(self.span_lines.only(key not in stored for key in self._traces_of_spans))
            self._traces_of_spans = {key: trace for key, trace in self._traces_of_spans.items() if key not in stored}
        growing, logs = self.traces(), [*stored_logs, *self.logs]
        self._read_again(repeated | {log.trace_id for log in stored_logs}, logs)
        self.facts.read([span for span in stored_spans if span.trace_id in growing], logs)

    def put_in(self, inbox: Inbox) -> None:
        if self.spans:
            inbox.add_lines("spans", self.span_lines.read(), self.spans)
        inbox.add(logs=self.logs)

    def _read_again(self, traces: Collection[str], logs: Sequence[LogEvent]) -> None:
        if traces:
            lines = self.span_lines.only(trace in traces for trace in self._traces_of_spans.values())
            self.facts.discard(traces)
            self.facts.read(_decode_spans(lines), logs)


def _unknown_logs(logs: Sequence[LogEvent], known: Sequence[LogEvent]) -> list[LogEvent]:
    """A log record has no id, so it is known by all that it holds."""
    encode = msgspec.json.Encoder(order="sorted").encode
    seen = set(map(encode, known))
    return [log for key, log in {encode(log): log for log in logs}.items() if key not in seen]
