"""The parts of a run that a diff compares: its requests and calls, with their arguments, functions and errors."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.sql import query

Side = Literal["requests", "calls"]
SIDES: tuple[Side, ...] = ("requests", "calls")


class Step(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """One request or call. None means not recorded."""

    tool: str
    args: Any = None
    function: str | None = None
    failed: bool = False  # the call reported an error


class Steps(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A side is None unless it was recorded whole."""

    input: str | None = None
    requests: list[Step] | None = None
    calls: list[Step] | None = None

    def side(self, side: Side) -> list[Step] | None:
        return self.requests if side == "requests" else self.calls


class Run(Steps, kw_only=True):
    run_id: str
    incomplete_reason: str | None


def read_runs(connection: Connection, run_ids: Sequence[str] | None = None, *, errors: bool = False) -> list[Run]:
    """These runs, or all, oldest first. `failed` is set only with `errors`, since a snapshot holds no results."""
    ids = None if run_ids is None else ",".join(run_ids)
    rows = connection.execute(query("report/steps"), {"run_ids": ids, "errors": errors})
    return [msgspec.json.decode(row[0], type=Run) for row in rows.fetchall()]
