"""Running the query that a user gives to `toolcheck sql`."""

import contextlib
import re
from collections.abc import Iterator
from datetime import timedelta

import duckdb
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store.model import TABLES
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.store.statements import select_nodes
from otel_toolcheck.store.time_limit import time_limit

_EXPLAIN = re.compile(r"\A\s*explain\s+(analyze\s+)?", re.IGNORECASE)


def narrow(connection: Connection, selection: Selection) -> None:
    """Hide the tables behind temporary views that hold only the selected runs."""
    if selection == Selection():
        return
    store = '"{}".main'.format(scalar(connection, "SELECT current_database()").replace('"', '""'))
    connection.execute(
        f"CREATE TEMP TABLE selected AS SELECT run_id, trace_id FROM runs WHERE {SELECTED}", selection.parameters()
    )
    for table, key in {**dict.fromkeys(TABLES, "run_id"), "spans": "trace_id", "log_events": "trace_id"}.items():
        connection.execute(f"CREATE TEMP VIEW {table} AS FROM {store}.{table} SEMI JOIN temp.selected USING ({key})")


@contextlib.contextmanager
def running(connection: Connection, query: str, limit: timedelta | None = None) -> Iterator[Connection]:
    """Run one SELECT within `limit`, and yield its result. Anything else raises ToolcheckError.

    The connection is read-only and reaches no other file, but a COPY could still overwrite the store's own.
    """
    try:
        connection.extract_statements(query)  # for DuckDB's own account of a syntax error
        if select_nodes(connection, _EXPLAIN.sub("", query)) is None:
            raise ToolcheckError("toolcheck sql only reads: give one SELECT (a PIVOT must list its values with IN)")
        with time_limit(connection, limit):
            yield connection.execute(query)
    except duckdb.Error as error:
        raise ToolcheckError(f"the query failed: {error}") from None
