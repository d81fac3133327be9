"""A span exporter that writes to a store."""

import contextlib
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_toolcheck.otlp.records import Span
from otel_toolcheck.otlp.sdk import from_readable
from otel_toolcheck.store.lander import Lander
from otel_toolcheck.store.losses import Losses, count_lost
from otel_toolcheck.store.paths import StorePath, store_path
from otel_toolcheck.store.quota import CappedInbox, quota
from otel_toolcheck.text import count

_log = logging.getLogger(__name__)

_LAND_AT_SHUTDOWN_SECONDS = 10.0

# Each says whether a span reaches that store by another way. Capture adds one, as it files some spans under its runs.
stored_otherwise: list[Callable[[ReadableSpan, Path], bool]] = []


def lands_by_default() -> bool:
    return os.environ.get("TOOLCHECK_LAND", "").strip().lower() not in ("0", "false", "no", "off")


class DuckDBSpanExporter(SpanExporter):
    """Writes every span that it is given to the store `db` (default: $TOOLCHECK_DB, then traces.duckdb).

    Success means that the spans are on disk, in the store's inbox. They move into DuckDB on a timer, on force_flush
    and at shutdown; with `land=False` that is left to the store's readers. Safe across threads and forks.

    Spans are dropped when the inbox holds `max_inbox_mb` (default: 1024) or only `min_free_mb` (256) of the disk is
    free. The runs of their traces are then incomplete.
    """

    def __init__(
        self,
        db: StorePath | None = None,
        *,
        land: bool | None = None,
        max_inbox_mb: float | None = None,
        min_free_mb: float | None = None,
    ) -> None:
        self._db = store_path(db)
        self._inbox = CappedInbox(self._db, quota(max_inbox_mb, min_free_mb))
        self._losses = Losses()
        self._lander = Lander(self._db) if (lands_by_default() if land is None else land) else None
        self._stopped = False
        self._lost = 0
        self._lost_at_last_flush = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        if self._stopped:
            return SpanExportResult.FAILURE
        new: list[Span] = []
        try:
            new = [from_readable(s) for s in spans if not any(stored(s, self._db) for stored in stored_otherwise)]
            if new:
                self._write_notes()  # first, or a run could look whole for a while
                self._inbox.add(self._losses.with_notes(new))
        except Exception as error:
            if not self._lost:
                _log.warning("spans are being lost, as %s cannot be written: %s", self._inbox.folder, error)
            lost = len(new or spans)
            self._lost += lost
            self._losses.add(new)
            with contextlib.suppress(Exception):
                count_lost(lost)
                self._write_notes()
            return SpanExportResult.FAILURE
        finally:
            if self._lander and new:  # a full inbox needs it most
                self._lander.spans_added()
        return SpanExportResult.SUCCESS

    def _write_notes(self) -> None:
        for notes in self._losses.batches():
            self._inbox.add(notes, notes=True)
            self._losses.remove(notes)

    def _land(self, timeout: float) -> None:
        if self._lander:
            self._lander.land(timeout)
        with contextlib.suppress(OSError):
            self._write_notes()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Land the inbox. False if a span was lost since the last flush."""
        self._land(timeout_millis / 1000)
        before, self._lost_at_last_flush = self._lost_at_last_flush, self._lost
        return before == self._lost

    def shutdown(self) -> None:
        if self._stopped:
            return
        self._stopped = True
        self._land(_LAND_AT_SHUTDOWN_SECONDS)
        if self._lost:
            _log.warning("%s never reached %s", count(self._lost, "span"), self._db)
