"""Runs as plain data: the list that `toolcheck runs` prints, and one run in full."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.masking import mask_text
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts, scalar
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.times import iso

Row = dict[str, Any]

# A condition on `runs`: a conversation is a service's runs with one id.
IN_CONVERSATION = "conversation_id = $id AND service IS NOT DISTINCT FROM $service::VARCHAR"
# More than this is a constant that was taken for a conversation's id.
LONGEST_CONVERSATION = 5000
# Lists of calls cannot spill to disk, so the JSON of a large store is made a part at a time.
_RUNS_AT_ONCE = 50_000
_SPAN_TEXT = ("input", "output", "args", "result", "error_message", "attributes", "text")
# The fields of RunDetails, each with its table and the column that orders it.
_PARTS = {
    "llm_calls": ("llm_calls", "turn"),
    "requests": ("tool_requests", "step"),
    "calls": ("tool_calls", "step"),
    "user_messages": ("user_messages", "position"),
}


def choose_runs(connection: Connection, selection: Selection, limit: int | None, *, searched: bool = False) -> int:
    """Fill the temporary table `listed` with the latest runs, oldest first, and return how many there are in all.

    With `searched`, they are the runs that the last search found.
    """
    chosen = f"FROM runs {'SEMI JOIN search_matches USING (run_id) ' * searched}WHERE {SELECTED}"
    connection.execute(
        f"""CREATE OR REPLACE TEMP TABLE listed AS
        SELECT run_id, row_number() OVER (ORDER BY start_time, run_id) AS place
        FROM (SELECT run_id, start_time {chosen} ORDER BY start_time DESC, run_id DESC LIMIT $limit)""",
        selection.parameters() | {"limit": limit},
    )
    return int(scalar(connection, f"SELECT count(*) {chosen}", selection.parameters()))


def listed_rows(connection: Connection) -> Iterator[Row]:
    return dicts(connection, "SELECT runs.* FROM listed JOIN runs USING (run_id) ORDER BY place")


def listed_json(connection: Connection) -> Iterator[dict[str, str]]:
    """The JSON text of each listed run by its id, in parts."""
    for first in range(1, scalar(connection, "SELECT count(*) FROM listed") + 1, _RUNS_AT_ONCE):
        places = {"first": first, "last": first + _RUNS_AT_ONCE - 1}
        yield dict(connection.execute(query("report/runs"), places).fetchall())


@dataclass(frozen=True)
class RunDetails:
    """One run's rows of the model tables. JSON columns are text. Secrets are masked."""

    run: Row
    llm_calls: list[Row]
    requests: list[Row]
    calls: list[Row]
    user_messages: list[Row]

    def steps(self, turn: int) -> list[tuple[Row | None, Row | None]]:
        """Each request of a turn beside the call that answered it, then the calls that nobody asked for."""
        answering = {call["request_step"]: call for call in self.calls}
        asked = [(request, answering.get(request["step"])) for request in self.requests if request["turn"] == turn]
        return [*asked, *((None, call) for call in self.calls if call["turn"] == turn and not call["request_step"])]


def masked_row(row: Row) -> Row:
    """A row of a model table, for showing: without the secrets that its emitter recorded."""
    return row | {column: mask_text(row[column]) for column in _SPAN_TEXT if isinstance(row.get(column), str)}


def run_details(connection: Connection, run_id: str) -> RunDetails:
    return details_of(connection, list(dicts(connection, "FROM runs WHERE run_id = ?", [run_id])))[0]


def details_of(connection: Connection, runs: Sequence[Row]) -> list[RunDetails]:
    """The details of these rows of `runs`, in their order."""
    found = {run["run_id"]: RunDetails(masked_row(run), [], [], [], []) for run in runs}
    for field, (table, order) in _PARTS.items():
        for row in rows_of_runs(connection, table, order, runs):
            getattr(found[row["run_id"]], field).append(masked_row(row))
    return list(found.values())


def rows_of_runs(connection: Connection, table: str, order: str, runs: Sequence[Row]) -> list[Row]:
    """A model table's rows for these rows of `runs`."""
    if not runs:
        return []
    # A run's rows all landed together, which narrows the scan to a few blocks.
    landed = [run["landed_at"] for run in runs]
    sql = f"""FROM {table} WHERE landed_at BETWEEN $first AND $last
        AND landed_at IN (SELECT unnest($landed::TIMESTAMP[])) AND run_id IN (SELECT unnest($ids::VARCHAR[]))
        ORDER BY {order}"""
    wanted = {"first": min(landed), "last": max(landed), "landed": landed, "ids": [run["run_id"] for run in runs]}
    return list(dicts(connection, sql, wanted))


def runs_of_trace(connection: Connection, trace_id: str) -> list[Row]:
    """A trace's rows of `runs`, in order."""
    return list(dicts(connection, "FROM runs WHERE trace_id = ? ORDER BY start_time, run_id", [trace_id]))


def runs_of_conversation(connection: Connection, service: str | None, conversation_id: str) -> list[Row]:
    """A conversation's rows of `runs`, in order: the latest LONGEST_CONVERSATION of them."""
    latest = f"FROM runs WHERE {IN_CONVERSATION} ORDER BY start_time DESC, run_id DESC LIMIT {LONGEST_CONVERSATION}"
    return list(dicts(connection, latest, {"service": service, "id": conversation_id}))[::-1]


def run_json(details: RunDetails) -> Row:
    """The run's row, with its rows of the other tables as `turns`, `requests` and `calls`."""

    def plain(row: Row) -> Row:
        return {key: _plain(key, value) for key, value in row.items() if key != "landed_at"}

    lists = {"turns": details.llm_calls, "requests": details.requests, "calls": details.calls}
    return plain(details.run) | {key: [plain(row) for row in rows] for key, rows in lists.items()}


def _plain(column: str, value: Any) -> Any:
    if isinstance(value, datetime):
        return iso(value)
    return msgspec.json.decode(value) if value and column in ("args", "result", "attributes") else value
