"""A span exporter that writes to a store."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_toolcheck.otlp.sdk import from_readable
from otel_toolcheck.report.text import count
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.lander import Lander
from otel_toolcheck.store.paths import StorePath, store_path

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
    """

    def __init__(self, db: StorePath | None = None, *, land: bool | None = None) -> None:
        self._db = store_path(db)
        self._inbox = Inbox(self._db)
        self._lander = Lander(self._db) if (lands_by_default() if land is None else land) else None
        self._stopped = False
        self._lost = 0
        self._lost_at_last_flush = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        if self._stopped:
            return SpanExportResult.FAILURE
        try:
            new = [span for span in spans if not any(stored(span, self._db) for stored in stored_otherwise)]
            self._inbox.add([from_readable(span) for span in new])
        except Exception as error:
            if not self._lost:
                _log.warning("spans are being lost, as %s cannot be written: %s", self._inbox.folder, error)
            self._lost += len(spans)
            return SpanExportResult.FAILURE
        if self._lander and new:
            self._lander.spans_added()
        return SpanExportResult.SUCCESS

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Land the inbox. False if a span was lost since the last flush."""
        if self._lander:
            self._lander.land(timeout_millis / 1000)
        before, self._lost_at_last_flush = self._lost_at_last_flush, self._lost
        return before == self._lost

    def shutdown(self) -> None:
        if self._stopped:
            return
        self._stopped = True
        if self._lander:
            self._lander.land(_LAND_AT_SHUTDOWN_SECONDS)
        if self._lost:
            _log.warning("%s never reached %s", count(self._lost, "span"), self._db)
