"""The list of runs."""

from collections.abc import Sequence
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.pages import verdicts
from otel_toolcheck.pages.parameters import FilterError, Query
from otel_toolcheck.pages.scope import LATEST, Row, given_time
from otel_toolcheck.pages.verdicts import STATUSES, VerdictSource
from otel_toolcheck.pages.visit import Page, Visit
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts
from otel_toolcheck.store.runs import masked_row
from otel_toolcheck.times import iso

PAGE_SIZE = 50
_MOST_TOOLS = 300
_COLUMNS = """place, run_id, service, agent, intent, start_time, end_time, complete, paused, failed_calls,
    requested, executed, landed_at"""
_VERDICTS = "SELECT hash(run_id) FROM page_verdicts WHERE fits(contract, $contract::VARCHAR)"
_FINDINGS = "SELECT hash(run_id) FROM page_findings WHERE fits(contract, $contract::VARCHAR) AND cause = $cause"


def runs(visit: Visit) -> Page:
    connection, asked, scope = visit.connection, visit.asked, visit.enter()
    by_verdict = not asked.keys().isdisjoint({"verdict", "contract", "cause"})
    source = (
        verdicts.use_best(connection, visit.contracts) if by_verdict else VerdictSource(verdicts.use_stored(connection))
    )
    conditions, parameters = _conditions(asked)
    statement = query("pages/run_list").replace("{conditions}", " AND ".join(conditions) or "true")
    [(total, older, places)] = connection.execute(statement, parameters | _cursor(asked)).fetchall()
    shown = _rows(connection, "place IN (SELECT unnest(?::BIGINT[]))", places or [])
    if shown and not by_verdict and not source.stored:
        verdicts.judge_now(connection, visit.contracts, shown)
    tools = connection.execute("SELECT DISTINCT name FROM tool_calls ORDER BY name LIMIT ?", [_MOST_TOOLS]).fetchall()
    context = {
        "runs": shown,
        "verdicts": verdicts.of_runs(connection, shown),
        "total": total,
        "skipped": total - older,
        "next": f"{iso(shown[-1]['start_time'])}~{shown[-1]['place']}" if older > len(shown) else None,
        "step": (asked.get("from", ""), asked.get("to", "")) if "step" in asked else None,
        "tools": [name for (name,) in tools],
    }
    return Page("runs", context | {"scope": scope, "source": source, "choices": visit.choices()})


def named_runs(connection: Connection, run_ids: Sequence[str]) -> list[Row]:
    return _rows(connection, "run_id IN (SELECT unnest(?::VARCHAR[]))", run_ids)


def _rows(connection: Connection, condition: str, values: Sequence[Any]) -> list[Row]:
    statement = f"SELECT {_COLUMNS} FROM page_runs WHERE {condition} ORDER BY start_time DESC, place DESC"
    return list(map(masked_row, dicts(connection, statement, [list(values)]))) if values else []


def _cursor(asked: Query) -> dict[str, Any]:
    """A page starts at a run, not at a number, so that arriving runs do not shift it."""
    time, _, place = asked.get("before", "").partition("~")
    if place and not (place.isascii() and place.isdigit() and len(place) < 19):
        raise FilterError("before", f"before: {asked['before']!r} is not a place in the list of runs")
    before = given_time({"before": time}, "before") if time else LATEST
    return {"before": before, "place": int(place or 0), "most": PAGE_SIZE}


def _conditions(asked: Query) -> tuple[list[str], dict[str, Any]]:
    conditions: list[str] = []
    parameters: dict[str, Any] = {}

    def add(condition: str, **values: Any) -> None:
        conditions.append(condition)
        parameters.update(values)

    contract, status = asked.get("contract"), asked.get("verdict")
    if "tool" in asked:
        add("(list_contains(executed, $tool) OR list_contains(requested, $tool))", tool=asked["tool"])
    if "step" in asked:
        add("has_path AND takes_step(path, $source, $target)", source=asked.get("from", ""), target=asked.get("to", ""))
    if "conversation" in asked:
        add("conversation_id = $conversation", conversation=asked["conversation"])
    if "cause" in asked:
        add(f"hash(run_id) IN ({_FINDINGS})", contract=contract, cause=asked["cause"])
    elif contract and not status:
        add(f"hash(run_id) IN ({_VERDICTS})", contract=contract)
    if status:
        if status not in STATUSES:
            raise FilterError("verdict", f"verdict: {status!r} is not one of {', '.join(STATUSES)}")
        rank = STATUSES.index(status)
        if rank:
            add(f"hash(run_id) IN ({_VERDICTS} AND rank = {rank})", contract=contract)
        add(f"hash(run_id) NOT IN ({_VERDICTS} AND rank > {rank})", contract=contract)
    return conditions, parameters
