"""Where spans can go: a store, or span processors. endpoint.py has the third place, an OTLP receiver."""

import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from opentelemetry.sdk.trace import SpanProcessor

from otel_toolcheck import names
from otel_toolcheck.capture.batch_worker import BatchWorker
from otel_toolcheck.capture.delivery import Destination
from otel_toolcheck.capture.logs import warn_once
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.otlp.sdk import plain_attributes, sound_text, to_readable
from otel_toolcheck.store.inbox import sync_files
from otel_toolcheck.store.lander import Lander
from otel_toolcheck.store.quota import CappedInbox, Quota


class Store(Destination):
    """Writes each batch to the inbox at once. Waiting for the disk is left to a second thread, so it delays no run."""

    is_local = True

    def __init__(self, db: Path, quota: Quota, *, land: bool) -> None:
        self.name = str(db)
        self._inbox = CappedInbox(db, quota)
        self._lander = Lander(db) if land else None
        self.reset()

    def reset(self) -> None:
        self._unsynced: deque[Path] = deque()
        self._syncing = BatchWorker("toolcheck-sync", self._sync, lambda: not self._unsynced)

    def deliver(self, spans: list[Span]) -> None:
        try:
            self._add(spans)
        except UnicodeEncodeError:
            self._add([valid_unicode(span) for span in spans])
        finally:
            if self._lander:  # a full inbox needs it most
                self._lander.spans_added()

    def deliver_notes(self, notes: list[Span]) -> None:
        self._inbox.add(notes, notes=True)

    def flush(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        if self._unsynced:
            self._syncing.flush(timeout)
        if self._lander:
            self._lander.land(max(deadline - time.monotonic(), 0))

    def _add(self, spans: list[Span]) -> None:
        if file := self._inbox.add(spans, sync=False):
            self._unsynced.append(file)
            self._syncing.start()

    def _sync(self, flushing: bool) -> bool:
        files = list(self._unsynced.copy())
        try:
            sync_files(files)
        except OSError as error:
            warn_once(f"sync {self.name}", "spans for %s may not have reached the disk: %s", self.name, error)
        for _ in files:
            self._unsynced.popleft()
        return True


def valid_unicode(span: Span) -> Span:
    """A model can put half a surrogate pair in a tool's name."""
    return msgspec.structs.replace(span, name=sound_text(span.name), attributes=plain_attributes(span.attributes))


class Processors(Destination):
    name = "the span processors"

    def __init__(self, processors: Sequence[SpanProcessor]) -> None:
        self._processors = processors

    def deliver(self, spans: list[Span]) -> None:
        for readable in map(to_readable, spans):
            for processor in self._processors:
                try:
                    processor.on_end(readable)
                except Exception:
                    warn_once(f"processor {id(processor)}", "%r failed on a span", processor, traceback=True)

    def flush(self, timeout: float) -> None:
        for processor in self._processors:
            try:
                processor.force_flush(int(timeout * 1000))
            except Exception:
                warn_once(f"flush {id(processor)}", "%r failed to flush", processor, traceback=True)


class Backend(Processors):
    """The application's own provider. It gets only our spans, and only those of sampled traces."""

    name = "the tracer provider"

    def __init__(self, provider: Any) -> None:
        processor = getattr(provider, "_active_span_processor", None)
        if processor is None:
            raise ToolcheckError(f"tracer_provider must be the SDK's TracerProvider, not a {type(provider).__name__}")
        super().__init__([processor])

    def deliver(self, spans: list[Span]) -> None:
        super().deliver([span for span in spans if span.scope_name == names.SCOPE and span.flags & 1])
