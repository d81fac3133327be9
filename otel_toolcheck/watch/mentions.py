"""Removing erased traces from the examples in alerts, notifications, drift looks and baselines."""

import re
import zlib
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift.counts import Counts

_COLUMNS = (
    ("alerts", "examples"),
    ("alerts", "baseline_examples"),
    ("alerts", "evidence"),
    ("outbox", "alert"),
    ("drift_looks", "findings"),
    ("drift_looks", "new_questions"),
)


def drop_mentions(connection: Connection, trace_ids: set[str]) -> None:
    """Call it in a transaction. Counts stay, since they name nobody."""
    for table, column in _COLUMNS:
        ((kind,),) = connection.execute(f"SELECT column_type FROM (DESCRIBE SELECT {column} FROM {table})").fetchall()
        for row, written in connection.execute(
            f"SELECT rowid, to_json({column}) FROM {table} WHERE {column} IS NOT NULL"
        ).fetchall():
            value = msgspec.json.decode(written)
            if (kept := _without(value, trace_ids)) != value:
                change = f"UPDATE {table} SET {column} = ?::JSON::{kind} WHERE rowid = ?"
                connection.execute(change, [msgspec.json.encode(kept).decode(), row])
    for row, error in connection.execute(
        "SELECT rowid, last_error FROM outbox WHERE last_error LIKE '%: %'"
    ).fetchall():
        if not trace_ids.isdisjoint(re.findall("[0-9a-f]{32}", error)):  # a target's answer can quote the notification
            connection.execute("UPDATE outbox SET last_error = ? WHERE rowid = ?", [error.partition(": ")[0], row])
    for (name,) in connection.execute("SELECT name FROM baselines").fetchall():
        ((blob,),) = connection.execute("SELECT counts FROM baselines WHERE name = ?", [name]).fetchall()
        if counts := _counts_without(msgspec.msgpack.decode(blob, type=Counts), trace_ids):
            connection.execute("UPDATE baselines SET counts = ? WHERE name = ?", [msgspec.msgpack.encode(counts), name])


def _without(value: Any, trace_ids: set[str]) -> Any:
    """A JSON value less the list items that are a run of these traces: its id, or an object with its `run_id`."""
    if isinstance(value, dict):
        return {key: _without(item, trace_ids) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    ids = [item.get("run_id") if isinstance(item, dict) else item for item in value]
    return [_without(item, trace_ids) for item, run in zip(value, ids, strict=True) if str(run)[:32] not in trace_ids]


def _counts_without(counts: Counts, trace_ids: set[str]) -> Counts | None:
    """A baseline's counts less these examples and the vectors of their questions. None if it has none of them."""
    parts = [(table, msgspec.json.Decoder().decode_lines(zlib.decompress(part))) for table, part in counts.parts]
    cells = [cell for table, rows in parts if table == "drift_tally" for cell in rows]
    if not (erased := [cell for cell in cells if str(cell["example"])[:32] in trace_ids]):
        return None
    for cell in erased:
        cell["example"] = cell["question"] = None
    asked, encode = {cell.get("question") for cell in cells}, msgspec.json.Encoder().encode_lines
    kept = [
        (table, [row for row in rows if table != "drift_questions" or row["question"] in asked])
        for table, rows in parts
    ]
    return Counts(tuple((table, zlib.compress(encode(rows), 1)) for table, rows in kept if rows))
