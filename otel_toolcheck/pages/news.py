"""New questions that the watch met, for the pages that show them beside its alerts."""

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.pages.scope import Row, Scope
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts
from otel_toolcheck.store.runs import masked_row

_EXAMPLES = """SELECT run_id, input, requested, executed, complete, paused FROM runs
    WHERE run_id IN (SELECT unnest(?::VARCHAR[]))"""


def new_questions(connection: Connection, scope: Scope, most: int) -> list[Row]:
    """The scope's latest looks that met any. `examples` are the rows of those example runs that are still stored."""
    selected = scope.selection().parameters()
    bound = {key: selected[key] for key in ("service", "agent", "environments", "since", "until")}
    looks = list(dicts(connection, query("pages/new_questions"), bound | {"most": most}))
    examples = [run_id for look in looks for run_id in look["examples"]]
    runs = {run["run_id"]: masked_row(run) for run in dicts(connection, _EXAMPLES, [examples])} if examples else {}
    return [look | {"examples": [runs[run_id] for run_id in look["examples"] if run_id in runs]} for look in looks]
