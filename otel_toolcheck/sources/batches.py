"""The size limits of a batch of records."""

from collections.abc import Iterator

import msgspec

from otel_toolcheck.otlp.limits import MIB
from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.otlp.values import Decoded

# A batch ends at whichever comes first, so that its memory is bounded whatever the size of a span.
# Few records, so that whoever takes them finds them still in the processor's cache.
_FULL_RECORDS = 500
_FULL_BYTES = 2 * MIB
# Only a batch of one span or log event is larger.
MAX_BATCH_BYTES = 8 * MIB


def is_full(batch: Decoded) -> bool:
    return batch.size >= _FULL_BYTES or len(batch.spans) + len(batch.logs) >= _FULL_RECORDS


def size_of(record: Span | LogEvent) -> int:
    return len(msgspec.json.encode(record))


def bounded(batch: Decoded) -> Iterator[Decoded]:
    """The batch or, if one large document took it past the limit, its parts in order."""
    if batch.size <= MAX_BATCH_BYTES:
        yield batch
        return
    part = Decoded(ignored=batch.ignored)
    records: list[Span | LogEvent] = [*batch.spans, *batch.logs]
    for record in records:
        size = size_of(record)
        if part.size and (is_full(part) or part.size + size > MAX_BATCH_BYTES):
            yield part
            part = Decoded()
        if isinstance(record, Span):
            part.spans.append(record)
        else:
            part.logs.append(record)
        part.size += size
    yield part
