"""A batch of records that is ready to land: encoded, and read by the dialects. Making one needs no store."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import msgspec

from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.store.facts import NewFacts
from otel_toolcheck.store.inbox import Inbox, InboxFile
from otel_toolcheck.store.lines import Lines, has_line_over
from otel_toolcheck.store.rows import encode_lines
from otel_toolcheck.store.secrets import masked_log, masked_span

_decode_spans = msgspec.json.Decoder(Span).decode_lines
_LARGE_RECORD_BYTES = 4 << 20


class Prepared:
    """Spans are taken a few at a time, and kept only as JSON lines and facts: as objects they would outgrow the
    processor's caches, which makes everything after them slower. The facts leave log events out."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        self.facts = NewFacts(settings)
        self.logs: list[LogEvent] = []
        self.duplicates = 0  # spans that came more than once
        self.size = 0  # of all that was added, as JSON
        self.span_lines = Lines()
        self.span_keys: dict[str, str] = {}  # trace id + span id -> trace id, in the order of the lines
        self.large_records: list[tuple[str, int]] = []  # trace id and size of each record of several megabytes
        self.files: list[tuple[InboxFile, str | None]] = []  # the inbox files read, each with its damage if any

    @property
    def spans(self) -> int:
        return len(self.span_keys)

    @property
    def records(self) -> int:
        return self.spans + len(self.logs)

    def traces(self) -> set[str]:
        return {*self.span_keys.values(), *(log.trace_id for log in self.logs)}

    def add(self, spans: Sequence[Span], logs: Sequence[LogEvent] = ()) -> Self:
        seen, new = self.span_keys, []
        for span in spans:
            if (key := span.trace_id + span.span_id) not in seen:
                seen[key] = span.trace_id
                new.append(span)
        self.duplicates += len(spans) - len(new)
        self.span_lines.add(self._encoded(new))
        self.facts.read(new)
        self._encoded(logs)
        self.logs += logs
        return self

    def decoded_spans(self) -> list[Span]:
        return _decode_spans(self.span_lines.read())

    def with_settings(self, settings: Mapping[str, str]) -> "Prepared":
        """The same records, masked and read as these settings say."""
        if settings.get("mask_secrets") == "true":
            spans = list(map(masked_span, self.decoded_spans()))
            return Prepared(settings).add(spans, list(map(masked_log, self.logs)))
        return self if self.facts.was_read_with(settings) else Prepared(settings).add(self.decoded_spans(), self.logs)

    def part(self, wanted: Callable[[str], bool], logs: Sequence[LogEvent]) -> Self:
        """A copy with these log events, and with the spans whose key (trace id and span id, joined) is wanted."""
        part = copy.copy(self)
        part.logs, part.duplicates = list(logs), 0
        kept = list(map(wanted, self.span_keys))
        if not all(kept):
            part.span_keys = {key: trace for key, trace in self.span_keys.items() if wanted(key)}
            part.span_lines = self.span_lines.only(kept)
            part.facts = copy.copy(self.facts)
            part.facts.lines = self.facts.lines.only(kept)
        return part

    def of_traces(self, trace_ids: set[str]) -> Self:
        return self.part(lambda key: key[:32] in trace_ids, [log for log in self.logs if log.trace_id in trace_ids])

    def put_in(self, inbox: Inbox) -> None:
        if self.spans:
            inbox.add_lines("spans", self.span_lines.read(), self.spans)
        inbox.add(logs=self.logs)

    def _encoded(self, records: Sequence[Span | LogEvent]) -> bytes:
        lines = encode_lines(records)
        self.size += len(lines)
        if has_line_over(lines, _LARGE_RECORD_BYTES):
            start = 0
            for record in records:
                end = lines.index(b"\n", start)
                self.large_records.append((record.trace_id, end - start))
                start = end + 1
        return lines
