"""How large a span and a trace may be. Both follow DuckDB's memory limit, so TOOLCHECK_MEMORY raises them."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store.rows import scalar

_MB = 1_000_000


class TracesRefusedError(ToolcheckError):
    """Traces that must not land, each with the reason."""

    def __init__(self, reasons: dict[str, str]) -> None:
        trace_id, reason = next(iter(reasons.items()))
        super().__init__(f"trace {trace_id} cannot be stored: {reason}")
        self.reasons = reasons


class Limits(NamedTuple):
    record_bytes: int  # of a span or a log event, as JSON
    trace_bytes: int  # of the facts of all its spans

    @classmethod
    def of(cls, connection: Connection) -> Self:
        memory = scalar(connection, "SELECT parse_formatted_bytes(current_setting('memory_limit'))")
        return cls(round(memory / 14 / _MB) * _MB, round(memory / 14 / _MB) * 2 * _MB)

    def check_records(self, sizes: Iterable[tuple[str, int]]) -> None:
        _check(sizes, self.record_bytes, "one of its spans or log events takes")

    def check_traces(self, sizes: Iterable[tuple[str, int]]) -> None:
        _check(sizes, self.trace_bytes, "its calls, arguments and results take")


def _check(sizes: Iterable[tuple[str, int]], limit: int, subject: str) -> None:
    reasons = {
        trace_id: f"{subject} {size / _MB:,.1f} MB, and the limit is {limit // _MB:,} MB (TOOLCHECK_MEMORY raises it)"
        for trace_id, size in sizes
        if size > limit
    }
    if reasons:
        raise TracesRefusedError(reasons)
