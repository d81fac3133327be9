"""Run ids: how they are shortened for printing, and which run a written one names.

A trace's first run has the trace's id. Each later run adds "-" and a span id.
"""

from collections import Counter
from collections.abc import Collection
from datetime import datetime

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import names
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store.rows import scalar

SHORT_ID = 12
# An id that was padded to 32 digits will share its start with the next one, even if it is alone so far.
_PADDING = "0" * 8
_MOST_CANDIDATES = 4
_START = f"left(run_id, {SHORT_ID})"
_FIRST_RUNS = "FROM runs WHERE strlen(run_id) = 32"


class NoSuchRunError(ToolcheckError):
    pass


class AmbiguousRunError(ToolcheckError):
    pass


class SharedStarts:
    """For a server, which does not know what ids a page will print: shared_starts of all a store's runs.

    It looks only at the runs that have landed since it last did.
    """

    def __init__(self) -> None:
        self._shared: frozenset[str] = frozenset()
        self._landed = datetime.min  # noqa: DTZ901

    def read(self, connection: Connection) -> frozenset[str]:
        landed = scalar(connection, "SELECT max(landed_at) FROM runs")
        if landed and landed != self._landed:
            # An earlier time means that its latest runs were erased, or that it is another store.
            since = self._landed if landed > self._landed else datetime.min  # noqa: DTZ901
            rows = connection.execute(
                f"""SELECT {_START} {_FIRST_RUNS} AND {_START} IN (SELECT {_START} FROM runs WHERE landed_at > ?)
                GROUP BY 1 HAVING count(*) > 1""",
                [since],
            ).fetchall()
            self._shared, self._landed = self._shared | {start for (start,) in rows}, landed
        return self._shared


def shared_starts(connection: Connection, run_ids: Collection[str]) -> frozenset[str]:
    """The first digits of those of these ids that begin as another trace in the store does."""
    return frozenset(start for start, traces in traces_by_start(connection, run_ids).items() if traces > 1)


def traces_by_start(connection: Connection, run_ids: Collection[str]) -> Counter[str]:
    """How many of the store's traces begin as each of these ids does."""
    rows = connection.execute(
        f"SELECT {_START}, count(*) {_FIRST_RUNS} AND {_START} IN (SELECT unnest(string_split(?, ','))) GROUP BY 1",
        [",".join(run_id[:SHORT_ID] for run_id in run_ids)],
    )
    return Counter(dict(rows.fetchall()))


def short_id(run_id: str, shared: Collection[str] | None) -> str:
    """An id for find_run that fits this run alone. `shared` is from shared_starts; with None the id stays whole."""
    trace_id, dash, span_id = run_id.partition("-")
    start = trace_id[:SHORT_ID]
    return run_id if shared is None or start in shared or start.startswith(_PADDING) else start + dash + span_id


def normalized(given: str) -> str:
    """A written id in the spelling of the store."""
    return given.strip().lower().removeprefix("0x")


def names_run(written: str) -> str:
    """A condition on run_id: that the SQL expression `written`, a normalized id or its start, names this run.

    Without a "-" it names only a trace's first run, and with one only a later run.
    """
    head, tail = f"split_part({written}, '-', 1)", f"{written}[len(split_part({written}, '-', 1)) + 1:]"
    return f"""({head} <> '' AND starts_with(run_id, {head})
        AND if({tail} = '', strlen(run_id) = 32, starts_with(run_id[33:], {tail})))"""


def find_run(connection: Connection, given: str) -> str:
    """The id of the run that `given` names: in full, by its start, or by the id that another product gave the trace."""
    wanted, latest = normalized(given), f"ORDER BY start_time DESC LIMIT {_MOST_CANDIDATES}"
    by_id = f"SELECT run_id FROM runs WHERE {names_run('($id::VARCHAR)')} {latest}"
    found = connection.execute(by_id, {"id": wanted}).fetchall()
    if not found and wanted:
        original = f"SELECT run_id FROM runs WHERE run_id = trace_id AND (attributes ->> ?) = ? {latest}"
        found = connection.execute(original, [f'$."{names.ORIGINAL_TRACE_ID}"', given.strip()]).fetchall()
    if not found:
        raise NoSuchRunError(f"no run has an id that starts with {given!r}; `toolcheck runs` lists them")
    if len(found) > 1:
        raise AmbiguousRunError(f"several runs start with {given!r}, such as {', '.join(row[0] for row in found)}")
    return str(found[0][0])
