"""A user's own query: running it read-only, and printing what it gives."""

import contextlib
import re
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import duckdb
import msgspec
from duckdb import DuckDBPyConnection as Connection
from rich import box
from rich.table import Table

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store.model import TABLES
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.store.statements import select_nodes
from otel_toolcheck.store.time_limit import time_limit
from otel_toolcheck.terminal import json_text, plain
from otel_toolcheck.text import shorten

_FETCH_ROWS = 5000
_WIDEST_CELL = 500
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
    """The connection is read-only and reaches no other file, but a COPY could still overwrite the store's own."""
    try:
        connection.extract_statements(query)  # for DuckDB's own account of a syntax error
        if select_nodes(connection, _EXPLAIN.sub("", query)) is None:
            raise ToolcheckError("toolcheck sql only reads: give one SELECT (a PIVOT must list its values with IN)")
        with time_limit(connection, limit):
            yield connection.execute(query)
    except duckdb.Error as error:
        raise ToolcheckError(f"the query failed: {error}") from None


def _column_names(result: Connection) -> list[str]:
    """Distinct, so that no column is lost in a JSON object."""
    names: list[str] = []
    for column in result.description:
        name = column[0]
        while name in names:
            name += "_1"
        names.append(name)
    return names


def _plain_value(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, datetime) and value.tzinfo is None:
        return f"{value.isoformat()}Z"
    if isinstance(value, dict):
        return {str(key): _plain_value(item) for key, item in value.items()}
    return [_plain_value(item) for item in value] if isinstance(value, list | tuple) else value


def _json_value(text: str | None) -> Any:
    try:
        return text and msgspec.json.decode(text)
    except (ValueError, RecursionError):  # DuckDB's JSON allows NaN
        return text


def write_json(result: Connection, write: Callable[[str], object]) -> None:
    names = _column_names(result)
    readers = [_json_value if str(column[1]) == "JSON" else _plain_value for column in result.description]
    write("[")
    separator = ""
    while rows := result.fetchmany(_FETCH_ROWS):
        objects = [{name: read(value) for name, read, value in zip(names, readers, row, strict=True)} for row in rows]
        write(separator + json_text(objects)[1:-1])
        separator = ","
    write("]\n")


def as_table(result: Connection, most: int) -> tuple[Table, bool]:
    """The first rows, and whether there are more."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in _column_names(result):
        table.add_column(plain(name), overflow="fold")
    rows = result.fetchmany(most + 1)
    for row in rows[:most]:
        table.add_row(*(plain("NULL", "dim") if cell is None else plain(_cell(cell)) for cell in row))
    return table, len(rows) > most


def _cell(value: Any) -> str:
    structured = isinstance(value, list | dict | tuple | bool)
    return shorten(json_text(_plain_value(value)) if structured else str(value), _WIDEST_CELL)
