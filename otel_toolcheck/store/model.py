"""Deriving runs, model calls, requests and calls from the facts of whole traces: see queries/README.md."""

from collections.abc import Callable
from datetime import datetime

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.sql import query
from otel_toolcheck.store.limits import Limits
from otel_toolcheck.store.rows import run, scalar

TABLES = ("runs", "llm_calls", "tool_requests", "tool_calls", "user_messages")
# Every table with rows that belong to one trace, named by their `trace_id`. Those above have it in `run_id`.
TRACE_TABLES = ("padded_spans", "padded_log_events", "span_facts", "set_aside_traces")

_SCRATCH = "facts arrivals tree possible_duplicates members turns asked answered pairs run_summaries requests calls"
_STEPS_4_TO_9 = (
    *(query(f"model/{step}") for step in ("4_members", "5_turns", "6_pairs", "7_outcomes")),
    query("model/8_store").replace("{incomplete}", query("model/incomplete")) + query("model/9_user_messages"),
)


def refresh(connection: Connection, since: datetime, between_steps: Callable[[], None] = lambda: None) -> None:
    """Replace the model's rows for the traces in the temporary table `touched`, none first seen before `since`.

    Raises TracesRefusedError for those that are too large.
    """
    limits = Limits.of(connection)
    run(connection, query("store/slice_traces"), {"since": since, "bytes": limits.trace_bytes // 3})
    slices = connection.execute(
        """SELECT slice, min(first_landed_at), bool_and(is_new), list((trace_id, size)) FILTER (size > ?)
        FROM trace_slices GROUP BY slice ORDER BY slice""",
        [limits.trace_bytes],
    ).fetchall()
    limits.check_traces(trace for *_, too_large in slices for trace in too_large or ())
    for number, first_seen, all_new, _ in slices:
        run(connection, "CREATE OR REPLACE TEMP TABLE arrivals AS FROM trace_slices WHERE slice = ?", [number])
        if not all_new:
            _delete_rows(connection, first_seen)
        derive(connection, first_seen, between_steps)
    run(connection, query("store/mark_set_aside"), {"landed_at": None})
    connection.execute("DROP TABLE temp.trace_slices; DROP TABLE temp.touched")


def derive(connection: Connection, since: datetime, between_steps: Callable[[], None]) -> None:
    """Add the model's rows for the traces in the temporary table `arrivals`, which gives each one's landed_at."""
    between_steps()
    run(connection, query("store/number_facts"), {"since": since})
    run(connection, query("model/macros") + query("model/1_tree"))
    if scalar(connection, "SELECT (SELECT count(*) FROM tree) < (SELECT count(*) FROM facts)"):
        _break_cycles(connection)
        run(connection, query("model/1_tree"))
    if scalar(connection, "SELECT EXISTS (FROM possible_duplicates) OR EXISTS (FROM tree WHERE id <> original)"):
        run(connection, query("model/2_duplicates") + query("model/3_merge_duplicates"))
    for step in _STEPS_4_TO_9:
        between_steps()
        run(connection, step)
    # Left behind, they would hide the tables of the same name from whoever uses this connection next.
    run(connection, "".join(f"DROP TABLE temp.{table};" for table in _SCRATCH.split()))


def _break_cycles(connection: Connection) -> None:
    """Spans that are their own ancestors are reached from no root, and would vanish from their run."""
    parents = dict(connection.execute("SELECT id, parent FROM facts ANTI JOIN tree USING (id) ORDER BY id").fetchall())
    visited_from: dict[int, int] = {}
    roots = []
    for start in [child for child, parent in parents.items() if parent >= child]:
        at = start
        while at not in visited_from:
            visited_from[at] = start
            if visited_from.get(parents[at]) == start:
                roots.append(at)
            at = parents[at]
    connection.execute("UPDATE facts SET parent = NULL, missing_parent = parent_span_id WHERE id IN ?", [roots])


def _delete_rows(connection: Connection, since: datetime) -> None:
    for table in TABLES:
        delete = f"DELETE FROM {table} WHERE landed_at >= $since AND run_id[:32] IN (SELECT trace_id FROM arrivals)"
        run(connection, delete, {"since": since})


def clear(connection: Connection) -> None:
    """Empty a store, which is quicker than making another."""
    run(connection, "".join(f"TRUNCATE {table};" for table in (*TABLES, *TRACE_TABLES, "traces")))
