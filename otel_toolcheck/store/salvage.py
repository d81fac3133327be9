"""Reading an inbox file, and saving what can be saved of a damaged one."""

import re
from typing import TypeVar

import msgspec

from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.store.inbox import InboxFile

Record = TypeVar("Record", Span, LogEvent)

_IDS = re.compile(r"[0-9a-f]{32} [0-9a-f]{16}")
_INT32, _INT64 = 2**31, 2**63


def read_records(file: InboxFile, kind: type[Record], into: list[Record]) -> str | None:
    """Add the file's sound records to `into`, and say what is wrong with it, if anything is."""
    try:
        content = file.path.read_bytes()
    except FileNotFoundError:
        raise
    except OSError as error:
        return str(error)
    decoder = msgspec.json.Decoder(kind)
    try:
        records = decoder.decode_lines(content)
    except (ValueError, RecursionError):
        records = []
        for line in content.splitlines():
            try:
                records.append(decoder.decode(line))
            except (ValueError, RecursionError):
                continue
    sound = [record for record in records if _fits(record)]
    into += sound
    return None if len(sound) == file.records else f"{len(sound):,} of its {file.records:,} records were landed"


def _fits(record: Span | LogEvent) -> bool:
    """Whether the tables can hold it. One record that they refused would block every landing after it."""
    if not _IDS.fullmatch(f"{record.trace_id} {record.span_id}"):
        return False
    if isinstance(record, LogEvent):
        return 0 <= record.time_ns < _INT64
    wide = record.start_ns | record.end_ns | record.flags
    counts = record.dropped_attributes | record.dropped_events | record.dropped_links
    return 0 <= wide | counts < _INT64 and abs(record.kind) < _INT32 and abs(record.status_code) < _INT32
