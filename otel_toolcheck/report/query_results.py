"""The rows of a query as a table for the terminal, and as JSON."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection as Connection
from rich import box
from rich.table import Table

from otel_toolcheck.terminal import json_text, plain
from otel_toolcheck.text import shorten

_FETCH_ROWS = 5000
_WIDEST_CELL = 500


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
