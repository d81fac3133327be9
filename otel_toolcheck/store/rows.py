"""Rows between Python and DuckDB, in bulk."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection as Connection
from duckdb import Statement

from otel_toolcheck.store.lines import Lines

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
    with_lines(connection, f"CREATE OR REPLACE TEMP TABLE {table} AS FROM incoming", columns, Lines(lines), {})


def with_lines(
    connection: Connection, sql: str, columns: Mapping[str, str], lines: Lines, parameters: dict[str, Any]
) -> None:
    """Run a statement that reads "FROM incoming" on these JSON lines."""
    if lines.is_large and scalar(connection, "SELECT current_setting('enable_external_access')"):
        source = f"""read_json($path, format = 'newline_delimited', columns = {dict(columns)!r},
            maximum_object_size = {lines.line_room})"""
        given = {"path": str(lines.file)}
    else:
        source = f"""(SELECT unnest(from_json(line, '{json.dumps(dict(columns))}'))
            FROM (SELECT unnest(string_split($lines, chr(10))) AS line) WHERE line <> '')"""
        given = {"lines": lines.read().decode()}
    run(connection, sql.replace("FROM incoming", f"FROM {source} AS incoming"), parameters | given)


def run(connection: Connection, sql: str, parameters: Any = None) -> Connection:
    """As execute, but parsing each text only once, which is a sixth of the cost of a small landing."""
    if (statements := _parsed.get(sql)) is None:
        if len(_parsed) >= _MOST_PARSED:
            _parsed.clear()
        statements = _parsed[sql] = connection.extract_statements(sql)
    for statement in statements:
        connection.execute(statement, parameters)
    return connection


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
