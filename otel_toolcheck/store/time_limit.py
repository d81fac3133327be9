"""A time limit for SQL that a user wrote. DuckDB has none of its own."""

import contextlib
import threading
from collections.abc import Iterator
from datetime import timedelta

import duckdb
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.errors import NotJudgedError

# An interrupt that falls between two statements is lost, so it is repeated.
_REPEAT_SECONDS = 0.05


class TimeLimitError(NotJudgedError):
    """A query was stopped. Its connection can go on."""


@contextlib.contextmanager
def time_limit(connection: Connection, limit: timedelta | None) -> Iterator[None]:
    """Stop what the connection runs once the block has taken `limit`, and raise TimeLimitError."""
    if limit is None:
        yield
        return
    done, expired = threading.Event(), threading.Event()

    def interrupt() -> None:
        pause = min(limit.total_seconds(), threading.TIMEOUT_MAX)
        while not done.wait(pause):
            expired.set()
            connection.interrupt()
            pause = _REPEAT_SECONDS

    timer = threading.Thread(target=interrupt, name="toolcheck-time-limit", daemon=True)
    timer.start()
    try:
        yield
    except duckdb.Error:  # while rows are being fetched, an interrupt comes as another kind of error
        if expired.is_set():
            raise TimeLimitError(f"the query did not finish in {limit.total_seconds():g} s") from None
        raise
    finally:
        done.set()
        timer.join()
