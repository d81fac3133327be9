"""Giving the free space inside a store's file back to the file system, in place.

DuckDB writes to the lowest free block, and at a checkpoint cuts off the free blocks at the end of the file. So the file
shrinks when its last row groups are written again. Each move is a transaction that leaves the same rows in the table.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.sql import query
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.rows import scalar

_MIB = 2**20
# Rows that found no free block in one pass went to the end of the file, and move down in the next.
_PASSES = 3
# The order of a trace's rows breaks ties in these tables, so a trace moves whole.
_ORDERED_TABLES = ("padded_log_events", "span_facts")


class _RowGroup(NamedTuple):
    rows: int  # deleted ones included
    size: int
    last_block: int


def shrink(connection: Connection, path: Path, enough: Callable[[], bool]) -> None:
    """Move rows until `enough`, or until little is left to gain."""
    for _ in range(_PASSES):
        tables = {name: groups for name in _table_names(connection) if (groups := _row_groups(connection, name))}
        if enough() or not _would_free_enough(connection, path, tables):
            return
        moved_from = {name: scalar(connection, f"SELECT coalesce(max(rowid) + 1, 0) FROM {name}") for name in tables}
        while tables and not enough():
            name = max(tables, key=lambda name: max(group.last_block for group in tables[name]))
            group = tables[name].pop()
            moved_from[name] = _move(connection, path, name, group, moved_from[name], is_first=not tables[name])
            if not tables[name]:
                del tables[name]


def _table_names(connection: Connection) -> list[str]:
    """Not those with keys or indexes, which only a user can have added."""
    rows = connection.execute(
        """SELECT table_name FROM duckdb_tables() WHERE NOT temporary AND schema_name = 'main'
        AND index_count = 0 AND regexp_full_match(table_name, '[a-z_]+')"""
    ).fetchall()
    return [f'"{name}"' for (name,) in rows]


def _row_groups(connection: Connection, table: str) -> list[_RowGroup]:
    return [_RowGroup(*row) for row in connection.execute(query("keep/row_groups"), {"table": table}).fetchall()]


def _free_inside(connection: Connection) -> int:
    return int(scalar(connection, "SELECT max(free_blocks * block_size) FROM pragma_database_size()"))


def _would_free_enough(connection: Connection, path: Path, tables: dict[str, list[_RowGroup]]) -> bool:
    gain = float(_free_inside(connection))
    for name, groups in tables.items():
        live_share = scalar(connection, f"SELECT count(*) FROM {name}") / sum(group.rows for group in groups)
        gain += (1 - live_share) * sum(group.size for group in groups)
    return gain >= max(3 * _MIB, min(path.stat().st_size / 10, 64 * _MIB))


def _move(connection: Connection, path: Path, table: str, group: _RowGroup, end: int, *, is_first: bool) -> int:
    """Write again the row group that ends before the row id `end`, if there is room. Returns where it began.

    DuckDB does not tell a group's row ids. A wrong guess moves other rows, which only frees less.
    """
    end = scalar(connection, f"SELECT coalesce(max(rowid) + 1, 0) FROM {table} WHERE rowid < {end}")
    start = 0 if is_first else max(0, end - group.rows)
    chosen = f"rowid >= {start} AND rowid < {end}"
    if table.strip('"') in _ORDERED_TABLES:
        chosen = f"trace_id IN (SELECT trace_id FROM {table} WHERE {chosen})"
    with transaction(connection):
        connection.execute(f"CREATE OR REPLACE TEMP TABLE moving AS SELECT rowid AS place FROM {table} WHERE {chosen}")
        needed = group.size * scalar(connection, "SELECT count(*) FROM moving") / group.rows
        if 0 < needed < _free_inside(connection) + shutil.disk_usage(path.parent).free - _MIB:
            connection.execute(f"INSERT INTO {table} FROM {table} WHERE {chosen}")
            connection.execute(f"DELETE FROM {table} WHERE rowid IN (FROM moving)")
    connection.execute("DROP TABLE temp.moving; CHECKPOINT")
    return start
