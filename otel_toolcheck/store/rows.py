"""Rows between Python and DuckDB, in bulk."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection as Connection
from duckdb import Statement

# From this size on, reading a file (in parallel) beats binding a string.
_FILE_FROM_BYTES = 1 << 20
_MAX_LINE_BYTES = 1 << 30
_DEFAULT_LINE_BYTES = 1 << 24
_FETCH_ROWS = 5000
_MOST_PARSED = 256

_parsed: dict[str, list[Statement]] = {}


def load_rows(connection: Connection, table: str, columns: Mapping[str, str], rows: Sequence[Any]) -> None:
    """Make a temporary table from dicts or msgspec structs. `columns` maps names to DuckDB types."""
    load_lines(connection, table, columns, encode_lines(rows))


def encode_lines(rows: Sequence[Any]) -> bytes:
    return msgspec.json.Encoder().encode_lines(rows)


def load_lines(connection: Connection, table: str, columns: Mapping[str, str], lines: bytes) -> None:
    """As load_rows, from JSON lines."""
    with_lines(connection, f"CREATE OR REPLACE TEMP TABLE {table} AS FROM incoming", columns, lines, {})


def with_lines(
    connection: Connection, sql: str, columns: Mapping[str, str], lines: bytes, parameters: dict[str, Any]
) -> None:
    """Run a statement that ends in "FROM incoming" on these JSON lines."""
    head = sql.rstrip().removesuffix("incoming")
    if len(lines) < _FILE_FROM_BYTES or not scalar(connection, "SELECT current_setting('enable_external_access')"):
        source = f"""(SELECT unnest(from_json(line, '{json.dumps(dict(columns))}'))
            FROM (SELECT unnest(string_split($lines, chr(10))) AS line) WHERE line <> '')"""
        run(connection, head + source, parameters | {"lines": lines.decode()})
        return
    with tempfile.TemporaryDirectory(prefix="toolcheck-") as folder:
        path = Path(folder, "rows.jsonl")
        path.write_bytes(lines)
        source = f"""read_json($path, format = 'newline_delimited', columns = {dict(columns)!r},
            maximum_object_size = {_line_room(lines)})"""
        connection.execute(head + source, parameters | {"path": str(path)})


def run(connection: Connection, sql: str, parameters: Any = None) -> Connection:
    """As execute, but parsing each text only once, which is a sixth of the cost of a small landing."""
    if (statements := _parsed.get(sql)) is None:
        if len(_parsed) >= _MOST_PARSED:
            _parsed.clear()
        statements = _parsed[sql] = connection.extract_statements(sql)
    for statement in statements:
        connection.execute(statement, parameters)
    return connection


def _line_room(lines: bytes) -> int:
    """DuckDB allocates for the longest line that it is told to expect, so ask for more only when there is one."""
    half = _DEFAULT_LINE_BYTES // 2
    if all(lines.find(b"\n", start, start + half) >= 0 for start in range(0, len(lines) - half, half)):
        return _DEFAULT_LINE_BYTES
    return min(max(len(lines), _DEFAULT_LINE_BYTES), _MAX_LINE_BYTES)


def scalar(connection: Connection, sql: str, parameters: Any = None) -> Any:
    rows = connection.execute(sql, parameters).fetchall()
    return rows[0][0] if rows else None


def dicts(connection: Connection, sql: str, parameters: Any = None) -> Iterator[dict[str, Any]]:
    """Stream a query's rows. The connection must run nothing else until they are read."""
    result = connection.execute(sql, parameters)
    names = [column[0] for column in result.description]
    while rows := result.fetchmany(_FETCH_ROWS):
        for row in rows:
            yield dict(zip(names, row, strict=True))
