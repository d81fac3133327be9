"""Reading an inbox file a piece at a time, and saving what can be saved of a damaged one."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.store.inbox import InboxFile

_IDS = re.compile(r"[0-9a-f]{32} [0-9a-f]{16}")
_INT32, _INT64 = 2**31, 2**63
_PIECE_BYTES = 4 << 20


class Piece(NamedTuple):
    spans: list[Span]
    logs: list[LogEvent]
    size: int
    fault: str | None = None  # what is wrong with the file


def read_records(file: InboxFile) -> Iterator[Piece]:
    """The file's sound records, and then an empty piece that says what is wrong with it, if anything is."""
    decoder = msgspec.json.Decoder(Span if file.kind == "spans" else LogEvent)
    found, fault = 0, None
    try:
        with file.path.open("rb") as opened:
            while content := opened.read(_PIECE_BYTES) + opened.readline():
                sound = [record for record in _decoded(decoder, content) if _fits(record)]
                found += len(sound)
                yield Piece(sound, [], len(content)) if file.kind == "spans" else Piece([], sound, len(content))
    except FileNotFoundError:
        raise
    except OSError as error:
        fault = str(error)
    if found != file.records:
        fault = fault or f"{found:,} of its {file.records:,} records were landed"
    yield Piece([], [], 0, fault)


def _decoded(decoder: msgspec.json.Decoder[Any], content: bytes) -> list[Any]:
    try:
        return decoder.decode_lines(content)
    except (ValueError, RecursionError):
        records = []
        for line in content.splitlines():
            try:
                records.append(decoder.decode(line))
            except (ValueError, RecursionError):
                continue
        return records


def _fits(record: Span | LogEvent) -> bool:
    """Whether the tables can hold it. One record that they refused would block every landing after it."""
    if not _IDS.fullmatch(f"{record.trace_id} {record.span_id}"):
        return False
    if isinstance(record, LogEvent):
        return 0 <= record.time_ns < _INT64
    wide = record.start_ns | record.end_ns | record.flags
    counts = record.dropped_attributes | record.dropped_events | record.dropped_links
    return 0 <= wide | counts < _INT64 and abs(record.kind) < _INT32 and abs(record.status_code) < _INT32
