"""A private store that holds one test's spans, or one scenario's, at a time."""

from collections.abc import Sequence

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.store import landing, model
from otel_toolcheck.store.access import in_memory


class ScratchStore:
    def __init__(self) -> None:
        self._connection: Connection | None = None

    def holding(self, spans: Sequence[Span], logs: Sequence[LogEvent] = ()) -> Connection:
        """The store with these records and no others, until the next call."""
        if self._connection is None:
            self._connection = in_memory()
        else:
            model.clear(self._connection)
        landing.add(self._connection, spans, logs)
        return self._connection

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
