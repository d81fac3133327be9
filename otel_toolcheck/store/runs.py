"""Runs as plain data: the list that `toolcheck runs` prints, and one run in full."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import names
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.masking import mask_text
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts, scalar
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.times import iso

Row = dict[str, Any]

SHORT_ID = 12
# Lists of calls cannot spill to disk, so the JSON of a large store is made a part at a time.
_RUNS_AT_ONCE = 50_000
_SPAN_TEXT = ("input", "output", "args", "result", "error_message", "attributes")


def short_id(run_id: str) -> str:
    """Enough for find_run. Only a trace's first run can be named by a prefix."""
    return run_id if "-" in run_id else run_id[:SHORT_ID]


def choose_runs(connection: Connection, selection: Selection, limit: int | None) -> int:
    """Fill the temporary table `listed` with the latest runs, oldest first, and return how many there are in all."""
    connection.execute(
        f"""CREATE OR REPLACE TEMP TABLE listed AS
        SELECT run_id, row_number() OVER (ORDER BY start_time, run_id) AS place
        FROM (
            SELECT run_id, start_time FROM runs WHERE {SELECTED} ORDER BY start_time DESC, run_id DESC LIMIT $limit
        )""",
        selection.parameters() | {"limit": limit},
    )
    return int(scalar(connection, f"SELECT count(*) FROM runs WHERE {SELECTED}", selection.parameters()))


def listed_rows(connection: Connection) -> Iterator[Row]:
    return dicts(connection, "SELECT runs.* FROM listed JOIN runs USING (run_id) ORDER BY place")


def listed_json(connection: Connection) -> Iterator[list[str]]:
    """The JSON text of each listed run, in parts."""
    for first in range(1, scalar(connection, "SELECT count(*) FROM listed") + 1, _RUNS_AT_ONCE):
        rows = connection.execute(query("report/runs"), {"first": first, "last": first + _RUNS_AT_ONCE - 1}).fetchall()
        yield [row[0] for row in rows]


class NoSuchRunError(ToolcheckError):
    pass


def find_run(connection: Connection, given: str) -> str:
    """The id of the run that `given` names: in full, by the start of its trace id, or by its original id."""
    wanted = given.strip().lower().removeprefix("0x")
    found = connection.execute(
        """SELECT run_id FROM runs WHERE starts_with(run_id, $id) AND (run_id = trace_id OR contains($id, '-'))
        ORDER BY run_id LIMIT 4""",
        {"id": wanted},
    ).fetchall()
    if not found and wanted:  # perhaps the id that another product gave the trace
        original = (
            """SELECT run_id FROM runs WHERE run_id = trace_id AND json_extract_string(attributes, ?) = ? LIMIT 4"""
        )
        found = connection.execute(original, [f'$."{names.ORIGINAL_TRACE_ID}"', given.strip()]).fetchall()
    if not found or not wanted:
        raise NoSuchRunError(f"no run has an id that starts with {given!r}; `toolcheck runs` lists them")
    if len(found) > 1:
        raise ToolcheckError(f"several runs start with {given!r}, such as {', '.join(row[0] for row in found)}")
    return str(found[0][0])


@dataclass(frozen=True)
class RunDetails:
    """One run's rows of the model tables. JSON columns are text. Secrets are masked."""

    run: Row
    llm_calls: list[Row]
    requests: list[Row]
    calls: list[Row]

    def steps(self, turn: int) -> list[tuple[Row | None, Row | None]]:
        """Each request of a turn beside the call that answered it, then the calls that nobody asked for."""
        answering = {call["request_step"]: call for call in self.calls}
        asked = [(request, answering.get(request["step"])) for request in self.requests if request["turn"] == turn]
        return [*asked, *((None, call) for call in self.calls if call["turn"] == turn and not call["request_step"])]


def masked_row(row: Row) -> Row:
    """A row of a model table, for showing: without the secrets that its emitter recorded."""
    return row | {column: mask_text(row[column]) for column in _SPAN_TEXT if isinstance(row.get(column), str)}


def run_details(connection: Connection, run_id: str) -> RunDetails:
    (run,) = dicts(connection, "FROM runs WHERE run_id = ?", [run_id])

    def rows(table: str, order: str) -> list[Row]:
        # A run's rows all landed together, which narrows the scan to a few blocks.
        sql = f"FROM {table} WHERE landed_at = ? AND run_id = ? ORDER BY {order}"
        return list(map(masked_row, dicts(connection, sql, [run["landed_at"], run_id])))

    return RunDetails(
        masked_row(run), rows("llm_calls", "turn"), rows("tool_requests", "step"), rows("tool_calls", "step")
    )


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
