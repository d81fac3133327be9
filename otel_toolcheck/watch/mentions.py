"""Removing erased traces, and what only they said, from alerts, notifications, drift looks and baselines."""

import re
import zlib
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.alerts import CAUSE_WIDTH
from otel_toolcheck.drift.counts import Counts
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import encode_lines
from otel_toolcheck.text import shorten

_COLUMNS = {
    "alerts": ("examples", "baseline_examples", "message", "evidence"),
    "outbox": ("alert",),
    "drift_looks": ("findings", "new_questions"),
}
_ERASED = "[erased]"
# How the bases of marks on arguments begin: see queries/drift/tally.sql and values.sql.
_OF_ARGUMENTS = ("arguments of ", "numbers for ", "choices for ")


def drop_mentions(connection: Connection, trace_ids: set[str]) -> None:
    """Call it in a transaction, while the traces' findings are still stored. Counts stay, since they name nobody."""
    rows = connection.execute(query("watch/erased_causes"), {"ids": ",".join(trace_ids)}).fetchall()
    causes = [shorten(cause, CAUSE_WIDTH) for (cause,) in rows]
    for table, columns in _COLUMNS.items():
        for column in columns:
            stored = f"SELECT rowid, typeof({column}), to_json({column}) FROM {table} WHERE {column} IS NOT NULL"
            for row, kind, written in connection.execute(stored).fetchall():
                value = msgspec.json.decode(written)
                if (kept := _without(value, trace_ids, causes)) != value:
                    change = f"UPDATE {table} SET {column} = ?::{'VARCHAR' if kind == 'VARCHAR' else f'JSON::{kind}'}"
                    text = kept if kind == "VARCHAR" else msgspec.json.encode(kept).decode()
                    connection.execute(f"{change} WHERE rowid = ?", [text, row])
    for row, error in connection.execute(
        "SELECT rowid, last_error FROM outbox WHERE last_error LIKE '%: %'"
    ).fetchall():
        # A target's answer can quote the notification.
        if not trace_ids.isdisjoint(re.findall("[0-9a-f]{32}", error)) or any(cause in error for cause in causes):
            connection.execute("UPDATE outbox SET last_error = ? WHERE rowid = ?", [error.partition(": ")[0], row])
    for (name,) in connection.execute("SELECT name FROM baselines").fetchall():
        ((blob,),) = connection.execute("SELECT counts FROM baselines WHERE name = ?", [name]).fetchall()
        if counts := _counts_without(msgspec.msgpack.decode(blob, type=Counts), trace_ids):
            connection.execute("UPDATE baselines SET counts = ? WHERE name = ?", [msgspec.msgpack.encode(counts), name])


def _without(value: Any, trace_ids: set[str], causes: list[str]) -> Any:
    """A JSON value less these causes, and the list items that are a run of these traces: its id, or an object."""
    if isinstance(value, str):
        for cause in causes:
            value = value.replace(cause, _ERASED)
    if isinstance(value, dict):
        return {key: _without(item, trace_ids, causes) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    ids = [item.get("run_id") if isinstance(item, dict) else item for item in value]
    kept = [item for item, run in zip(value, ids, strict=True) if str(run)[:32] not in trace_ids]
    return [_without(item, trace_ids, causes) for item in kept]


def _counts_without(counts: Counts, trace_ids: set[str]) -> Counts | None:
    """A baseline's counts less these examples, and the questions, arguments and conditions that only they had.

    None if it has none of the examples.
    """
    parts = [(table, msgspec.json.Decoder().decode_lines(zlib.decompress(part))) for table, part in counts.parts]
    cells = [cell for table, rows in parts if table == "drift_tally" for cell in rows]
    if not (erased := [cell for cell in cells if str(cell["example"])[:32] in trace_ids]):
        return None
    for cell in erased:
        cell["example"] = cell["question"] = None
    ids = ("question", "profile", "setup", "tool_set", "bindings")
    in_use = {cell.get(key) for cell in cells if cell["example"] for key in ids}
    for table, rows in parts:
        if key := {"drift_questions": "question", "drift_conditions": "id"}.get(table):
            rows[:] = [row for row in rows if row[key] in in_use]
        elif table == "drift_profiles":
            for row in (row for row in rows if row["profile"] not in in_use):
                row["marks"] = [mark for mark in row["marks"] or () if not mark["basis"].startswith(_OF_ARGUMENTS)]
    return Counts(tuple((table, zlib.compress(encode_lines(rows), 1)) for table, rows in parts if rows))
