"""What a store's emitters record, what they lack, and the setting that would record it."""

from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.dialects.remedies import needed_for_a_run, remedy
from otel_toolcheck.sql import query
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.lost_traces import lost_traces
from otel_toolcheck.store.rows import dicts, scalar
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.store.set_aside import SetAside
from otel_toolcheck.times import iso


class Need(NamedTuple):
    """Something that an emitter may record: its name for people, and the rules that need it."""

    words: str
    rules: tuple[str, ...]


_EARLIEST = datetime.min  # noqa: DTZ901
_NAMES = ("sequence", "forbidden", "allowed")
_OF_CALLS = ("arguments", "results", "functions")
NEEDS = {
    "requests": Need("requests", ("request_mismatch", "unknown_tool", "not_executed", "not_requested", "no_tool")),
    "calls": Need("calls", ("required", "max_tool_calls", "max_calls", "order", "tool_error")),
    "arguments": Need("arguments", ("args", "sequence (args)", "order (same)", "invalid_args")),
    "results": Need("results", ("results",)),
    "functions": Need("the functions behind tools", ("bindings", "binding_mismatch")),
    "offered": Need("offered tools", ("unknown_tool", "invalid_args", "binding_mismatch")),
    "tokens": Need("tokens", ("max_tokens", "max_cost_usd")),
    "input": Need("questions", ("when.input",)),
    "output": Need("answers", ("output", "no_tool")),
    "intent": Need("intents", ("when.intent",)),
    "conversation": Need("conversation ids", ("scope: conversation",)),
}


def examine(connection: Connection, path: Path, selection: Selection) -> dict[str, Any]:
    """The document of `toolcheck doctor --format json`, for the selected runs of the store at `path`."""
    connection.execute(f"CREATE TEMP TABLE selected AS FROM runs WHERE {SELECTED}", selection.parameters())
    setups = [_setup(row) for row in dicts(connection, query("report/coverage"))]
    without_runs = scopes_without_runs(connection)
    inbox, aside = Inbox(path), SetAside(path)
    return {
        "store": str(path),
        "spans": scalar(connection, "SELECT count(*) FROM spans"),
        "runs": sum(setup["runs"] for setup in setups),
        "waiting": inbox.waiting(),
        "damaged": [str(file) for file in inbox.damaged()],
        "set_aside": [
            {
                "trace_id": trace.trace_id,
                "reason": trace.reason,
                "since": iso(trace.since),
                "services": trace.services,
                "records": aside.records(trace.trace_id).waiting(),
            }
            for trace in aside.traces()
        ],
        "lost": lost_traces(connection, selection)._asdict(),
        "setups": setups,
        "other_scopes": [row["scope"] for row in without_runs],
        "without_runs": [row | {"needs": needed_for_a_run(row["scope"], row["language"])} for row in without_runs],
    }


def scopes_without_runs(connection: Connection, since: datetime = _EARLIEST) -> list[dict[str, Any]]:
    """The commonest scopes of the traces first seen since then that gave no run, with their spans and operations."""
    return list(dicts(connection, query("report/other_scopes"), {"since": since}))


def _setup(row: dict[str, Any]) -> dict[str, Any]:
    lacking = row["lacking"]
    gaps = []
    for key, need in NEEDS.items():
        if lacking[key]:
            # Either side alone is enough for the rules about names, and recorded requests let calls be inferred.
            neither = key == "calls" and lacking["requests"]
            fix = remedy("requests" if neither else key, row["emitters"], row["language"])
            rules = [*(_NAMES if neither else ()), *need.rules]
            gaps.append({"what": key, "runs": lacking[key], "rules": rules, "setting": fix})
    return {
        "service": row["service"],
        "emitters": row["emitters"],
        "runs": row["runs"],
        "records": [key for key in NEEDS if not lacking[key] and (row["runs_with_calls"] or key not in _OF_CALLS)],
        "gaps": gaps,
        "incomplete": row["incomplete"] or {},
    }
