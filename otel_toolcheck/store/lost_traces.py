"""The traces that lost spans before they reached the store, as the notes of store/losses.py tell."""

from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.sql import query
from otel_toolcheck.store.selection import IN_SERVICE_AND_TIME, SELECTED, Selection
from otel_toolcheck.text import count


class LostTraces(NamedTuple):
    traces: int
    without_runs: int

    def __str__(self) -> str:
        said = f"{count(self.traces, 'trace')} lost spans that the sender had to drop, as at the inbox's cap"
        return f"{said}; {self.without_runs:,} of them left no run to judge" if self.without_runs else said


def lost_traces(connection: Connection, selection: Selection) -> LostTraces:
    statement = query("report/lost_traces").format(selected=SELECTED, in_service_and_time=IN_SERVICE_AND_TIME)
    return LostTraces(*connection.execute(statement, selection.parameters()).fetchall()[0])
