"""Reading stored spans again, a few megabytes at a time: for a rebuild, or for log events that came after them."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.otlp.records import Event, LogEvent, Span
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import run

_SLICE_KIB = 32 << 10

_decode_span = msgspec.json.Decoder(Span).decode
_decode_events = msgspec.json.Decoder(list[Event]).decode


class Slice(NamedTuple):
    spans: list[Span]
    logs: list[LogEvent]  # all the log events of these spans
    landed_at: datetime  # of the latest span


def every_span(connection: Connection) -> Iterator[Slice]:
    connection.execute("CREATE OR REPLACE TEMP TABLE unread AS SELECT trace_id, span_id FROM spans")
    return unread_spans(connection, datetime.min)  # noqa: DTZ901


def unread_spans(connection: Connection, since: datetime) -> Iterator[Slice]:
    """The spans that the temporary table `unread` names, none of whose traces was seen before `since`.

    Commit nothing meanwhile: a checkpoint may renumber the rows.
    """
    run(connection, query("store/slice_spans"), {"since": since, "kib": _SLICE_KIB})
    slices = connection.execute(
        """SELECT slice, min(place), max(place), min(first_log), max(last_log), max(landed_at)
        FROM span_slices GROUP BY slice ORDER BY slice"""
    ).fetchall()
    for number, first, last, first_log, last_log, landed_at in slices:
        rows = run(connection, query("store/read_spans"), {"slice": number, "first": first, "last": last}).fetchall()
        spans, logs = [_span(*row) for row in rows], []
        if first_log is not None:
            run(connection, query("store/read_log_events"), {"slice": number, "first": first_log, "last": last_log})
            logs = [_log_event(*row[1:]) for row in sorted(connection.fetchall())]
        yield Slice(spans, logs, landed_at)
    connection.execute("DROP TABLE temp.span_slices; DROP TABLE temp.unread")


def _span(record: str, attributes: str, events: str) -> Span:
    span = _decode_span(record)
    span.attributes, span.events = msgspec.json.decode(attributes), _decode_events(events)
    return span


def _log_event(trace_id: str, span_id: str, name: str, time_ns: int, body: str, attributes: str) -> LogEvent:
    return LogEvent(trace_id, span_id, name, time_ns, msgspec.json.decode(body), msgspec.json.decode(attributes))
