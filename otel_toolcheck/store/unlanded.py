"""Acknowledged spans that are not in the store, and which of them affect a selection. No gate passes while any do."""

import contextlib
import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.errors import NotJudgedError, StoreBusyError, ToolcheckError
from otel_toolcheck.store import connections
from otel_toolcheck.store.access import land, reading
from otel_toolcheck.store.inbox import Inbox, InboxFile, added_ns
from otel_toolcheck.store.paths import StorePath, store_path
from otel_toolcheck.store.selection import NO_NAME, Selection
from otel_toolcheck.store.set_aside import SetAside
from otel_toolcheck.text import count, shorten
from otel_toolcheck.times import from_ns

Kind = Literal["waiting", "set_aside", "damaged"]

_LAST_NS = 2**63 - 1
_FIRST_WAIT_SECONDS = 2.0
# Longer than a busy server leaves a small inbox file waiting.
_OVERDUE_SECONDS = 20.0
_REASON_WIDTH = 300
_EVERYTHING = Selection()


@dataclass
class Part:
    """The unlanded records of one trace, or those of a file that cannot be read."""

    kind: Kind
    since: datetime  # when it arrived, or was set aside
    records: int = 0
    trace_id: str | None = None
    reason: str = ""
    services: set[str | None] = field(default_factory=set)  # empty when not known
    start_ns: int = 0
    end_ns: int = _LAST_NS
    runs: list[tuple[str | None, datetime]] = field(default_factory=list)  # the trace's stored ones: service, start

    def affects(self, selection: Selection) -> bool:
        """Whether it could change a selected run, or add one. When in doubt, it could."""

        def selects(services: Iterable[str | None], first: datetime, last: datetime) -> bool:
            return (
                (selection.service in (None, *(service or NO_NAME for service in services)))
                and (selection.since is None or last >= selection.since)
                and (selection.until is None or first < selection.until)
            )

        if any(selects([service], start, start) for service, start in self.runs):
            return True
        services = self.services or {service for service, _ in self.runs} or {selection.service}
        return selects(services, from_ns(self.start_ns), from_ns(self.end_ns))


@dataclass(frozen=True)
class Unlanded:
    """Records that are not in the store. True if there are any. As text, what is missing and what to do."""

    parts: tuple[Part, ...] = ()

    def affecting(self, selection: Selection) -> Self:
        return replace(self, parts=tuple(part for part in self.parts if part.affects(selection)))

    def of_kind(self, kind: Kind) -> Self:
        return replace(self, parts=tuple(part for part in self.parts if part.kind == kind))

    @property
    def trace_ids(self) -> list[str]:
        return [part.trace_id for part in self.parts if part.trace_id]

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __str__(self) -> str:
        said = []
        if waiting := self.of_kind("waiting").parts:
            reason = shorten(waiting[0].reason, _REASON_WIDTH)
            said.append(f"{count(sum(part.records for part in waiting), 'span')} could not be landed ({reason})")
        aside, damaged = (len(self.of_kind(kind).parts) for kind in ("set_aside", "damaged"))
        return "; ".join([*said, *_describe_kept_out(aside, damaged)])


@contextlib.contextmanager
def landed_reading(
    db: StorePath | None, selection: Selection = _EVERYTHING, *, files: bool = False
) -> Iterator[tuple[Connection, Unlanded]]:
    """As access.reading, with all that was acknowledged before the call and is still not in the store.

    It waits its turn to land only for spans that affect `selection`.
    Raises NotJudgedError if spans wait and the store cannot even be read.
    """
    path, longest_wait = store_path(db), connections.default_wait()
    acknowledged = Inbox(path).files()
    for wait in sorted({min(_FIRST_WAIT_SECONDS, longest_wait), longest_wait}):
        failure = None
        try:
            land(path, wait=wait)
        except (ToolcheckError, OSError) as error:
            failure = error
        with contextlib.ExitStack() as stack:
            try:
                connection = stack.enter_context(reading(path, land_first=False, files=files))
            except (ToolcheckError, OSError) as error:
                if failure and (waiting := _waiting(acknowledged, str(failure))):
                    raise NotLandedError(Unlanded((*waiting, *_kept_out(path)))) from error
                raise
            # Nobody can land while the connection is open, so this is exactly what it lacks.
            parts = [
                *_waiting(acknowledged, str(failure or "landing left them in the inbox")),
                *_kept_out(path),
            ]
            unlanded = Unlanded(_with_runs(connection, parts))
            is_held = isinstance(failure, StoreBusyError) and wait < longest_wait
            if not (is_held and unlanded.of_kind("waiting").affecting(selection)):
                yield connection, unlanded
                return


class NotLandedError(NotJudgedError):
    def __init__(self, unlanded: Unlanded) -> None:
        super().__init__(unlanded)
        self.unlanded = unlanded


def unlanded_summary(db: StorePath | None) -> str:
    """What the whole store lacks, or "". It neither lands nor reads a span, so it suits every page view."""
    inbox, said = Inbox(db), []
    if overdue := [file for file in inbox.files() if time.time() - file.added > _OVERDUE_SECONDS]:
        spans, since = count(sum(file.records for file in overdue), "span"), from_ns(added_ns(overdue[0].path))
        said.append(f"{spans} could not be landed yet, the oldest from {since:%Y-%m-%d %H:%M} UTC")
    return "; ".join([*said, *_describe_kept_out(len(SetAside(db).trace_ids()), len(inbox.damaged()))])


def _describe_kept_out(traces: int, damaged_files: int) -> Iterator[str]:
    if traces:
        yield f"{count(traces, 'trace')} set aside (`toolcheck doctor` says why, and `toolcheck retry` tries again)"
    if damaged_files:
        yield f"{count(damaged_files, 'damaged inbox file')} (`toolcheck doctor` lists them)"


class _Resource(msgspec.Struct, gc=False):
    service: Any = msgspec.field(default=None, name="service.name")


class _RecordHeader(msgspec.Struct, gc=False):
    """As much of a span or a log event as a selection needs. The decoder skips the rest."""

    trace_id: str
    start_ns: int = 0
    end_ns: int = 0
    time_ns: int = 0
    resource: _Resource | None = None


def _waiting(files: Iterable[InboxFile], reason: str) -> list[Part]:
    """What is left of these files, by trace."""
    traces: dict[str, Part] = {}
    unreadable = []
    decoder = msgspec.json.Decoder(_RecordHeader)
    for file in files:
        arrived_ns = added_ns(file.path)
        try:
            records = decoder.decode_lines(file.path.read_bytes())
        except FileNotFoundError:  # it has landed
            continue
        except (OSError, ValueError, RecursionError):
            records = []
        if lost := max(0, file.records - len(records)):
            unreadable.append(Part("waiting", from_ns(arrived_ns), lost, reason=reason, end_ns=arrived_ns))
        for record in records:
            start = record.start_ns or record.time_ns
            if (part := traces.get(record.trace_id)) is None:
                part = Part("waiting", from_ns(arrived_ns), 0, record.trace_id, reason, start_ns=start, end_ns=start)
                traces[record.trace_id] = part
            part.records += 1
            part.start_ns, part.end_ns = min(part.start_ns, start), max(part.end_ns, start, record.end_ns)
            if file.kind == "spans":
                service = record.resource and record.resource.service
                part.services.add(None if service is None else str(service))
    return [*traces.values(), *unreadable]


def _kept_out(path: Path) -> Iterator[Part]:
    """The traces that were set aside, and the damaged inbox files."""
    for trace in SetAside(path).traces():
        start, end = trace.start_ns or 0, trace.end_ns or _LAST_NS
        yield Part("set_aside", trace.since, 0, trace.trace_id, trace.reason, set(trace.services), start, end)
    for file in Inbox(path).damaged():
        # All that is known of what it lost is that it began before the file was written.
        arrived_ns = added_ns(file)
        yield Part("damaged", from_ns(arrived_ns), reason=str(file), end_ns=arrived_ns)


def _with_runs(connection: Connection, parts: list[Part]) -> tuple[Part, ...]:
    stored = defaultdict(list)
    if trace_ids := [part.trace_id for part in parts if part.trace_id]:
        for trace_id, service, start in connection.execute(
            """SELECT trace_id, service, start_time FROM runs
            WHERE trace_id IN (SELECT unnest(from_json($ids::VARCHAR, '["VARCHAR"]')))""",
            {"ids": json.dumps(trace_ids)},
        ).fetchall():
            stored[trace_id].append((service, start))
    return tuple(replace(part, runs=stored[part.trace_id]) for part in parts)
