"""Traces that could not land. Each has a folder in <inbox>/set-aside/, with its records and a note that says why."""

import contextlib
import os
import shutil
from collections.abc import Sequence
from datetime import datetime

import msgspec

from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.store.inbox import Inbox, sync_folder
from otel_toolcheck.store.paths import StorePath, make_inbox
from otel_toolcheck.times import now

_NOTE = "trace.json"


class SetAsideTrace(msgspec.Struct, frozen=True):
    """`services` and the times cover all of the trace that is known, landed or not. Empty or None: not known."""

    trace_id: str
    reason: str
    since: datetime  # when it was first set aside
    services: tuple[str | None, ...] = ()
    start_ns: int | None = None
    end_ns: int | None = None


class SetAside:
    def __init__(self, db: StorePath | None) -> None:
        self._db = db
        self.folder = Inbox(db).folder / "set-aside"

    def trace_ids(self) -> set[str]:
        try:
            return {name for name in os.listdir(self.folder) if len(name) == 32}
        except (FileNotFoundError, NotADirectoryError):
            return set()

    def traces(self) -> list[SetAsideTrace]:
        """Oldest first."""
        return sorted(map(self._note, self.trace_ids()), key=lambda trace: (trace.since, trace.trace_id))

    def records(self, trace_id: str) -> Inbox:
        """The trace's spans and log events that are not in the store, as an inbox of their own."""
        return Inbox(self._db, folder=self.folder / trace_id)

    def add(
        self,
        trace_id: str,
        reason: str,
        spans: Sequence[Span] = (),
        logs: Sequence[LogEvent] = (),
        stored: Sequence[Span] = (),
    ) -> None:
        """Return once the records are safe on disk. Raises OSError.

        `stored` spans only add their services and times to the note. With no `reason`, the trace keeps its last one.
        """
        known = self._note(trace_id) if (self.folder / trace_id).is_dir() else SetAsideTrace(trace_id, reason, now())
        seen = [*stored, *spans]
        services = [*known.services, *(span.resource.get("service.name") for span in seen)]
        times = [known.start_ns, known.end_ns, *(time for span in seen for time in (span.start_ns, span.end_ns))]
        note = msgspec.structs.replace(
            known,
            reason=reason or known.reason,
            services=tuple(dict.fromkeys(None if name is None else str(name) for name in services)),
            start_ns=min(filter(None, times), default=None),
            end_ns=max(filter(None, times), default=None),
        )
        folder = self.folder / trace_id
        make_inbox(self.folder.parent)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{_NOTE}.part").write_bytes(msgspec.json.encode(note))
        (folder / f"{_NOTE}.part").replace(folder / _NOTE)
        self.records(trace_id).add(spans, logs)
        sync_folder(self.folder)
        sync_folder(self.folder.parent)

    def remove(self, trace_id: str) -> None:
        shutil.rmtree(self.folder / trace_id, ignore_errors=True)

    def _note(self, trace_id: str) -> SetAsideTrace:
        with contextlib.suppress(OSError, ValueError):
            return msgspec.json.decode((self.folder / trace_id / _NOTE).read_bytes(), type=SetAsideTrace)
        return SetAsideTrace(trace_id, "the note that gave the reason was lost", now())
