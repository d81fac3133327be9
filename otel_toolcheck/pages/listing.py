"""The list of runs."""

from collections.abc import Sequence
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.pages import verdicts, waiving
from otel_toolcheck.pages.parameters import FilterError, Query
from otel_toolcheck.pages.scope import LATEST, Row, given_time
from otel_toolcheck.pages.verdicts import STATUSES
from otel_toolcheck.pages.visit import Page, Visit
from otel_toolcheck.rules.documents import suggest
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts
from otel_toolcheck.store.runs import masked_row
from otel_toolcheck.times import iso

PAGE_SIZE = 50
_MOST_TOOLS = 300
_COLUMNS = """place, run_id, service, agent, environment, intent, start_time, end_time, complete, paused,
    failed_calls, requested, executed, conversation_id, landed_at"""
_BY_VERDICT = {"verdict", "contract", "cause", "waiting"}
# Also the last runs of conversations that end beyond the scope, as a contract's counts include their verdicts.
_WITH_OUTSIDE = """(FROM page_runs UNION ALL FROM all_runs
    WHERE place IN (SELECT place FROM page_outside)
        AND run_id IN (SELECT run_id FROM page_verdicts WHERE NOT inside))"""


def runs(visit: Visit) -> Page:
    connection, asked, scope = visit.connection, visit.asked, visit.enter()
    conditions, parameters = _conditions(asked)
    cursor, contract, by_verdict = _cursor(asked), asked.get("contract"), not _BY_VERDICT.isdisjoint(asked)
    source = verdicts.use(connection, visit.contracts, scope, contract, watched=not by_verdict)
    if contract and contract not in (names := source.loaded | source.stored):
        raise FilterError("contract", f"no contract is named {contract!r}{suggest(contract, names)}")
    counts_outside = source.outside and (contract or "cause" in asked) and asked.get("verdict") != "unjudged"
    statement = query("pages/run_list").format(
        runs=_WITH_OUTSIDE if counts_outside and "inside" not in asked else "page_runs",
        conditions=" AND ".join(conditions) or "true",
    )
    [(total, older, places)] = connection.execute(statement, parameters | cursor).fetchall()
    shown = _rows(connection, "place IN (SELECT unnest(?::BIGINT[]))", places or [])
    waivers = waiving.of_cause(connection, contract, asked["cause"]) if "cause" in asked else []
    is_judged = by_verdict or not (source.left_out or source.scope.judged_since)
    found = (
        verdicts.listed(connection, source, shown)
        if is_judged
        else verdicts.of_runs(connection, visit.contracts, shown)
    )
    tools = connection.execute("SELECT DISTINCT name FROM tool_calls ORDER BY name LIMIT ?", [_MOST_TOOLS]).fetchall()
    context = {
        "runs": shown,
        "verdicts": found,
        "waivers": waivers,
        "total": total,
        "by_verdict": by_verdict,
        "is_partial": by_verdict and asked.get("verdict") != "unjudged" and source.is_partial(contract),
        "skipped": total - older,
        "next": f"{iso(shown[-1]['start_time'])}~{shown[-1]['place']}" if older > len(shown) else None,
        "step": _step(asked),
        "tools": [name for (name,) in tools],
    }
    return Page("runs", context | {"scope": source.scope, "source": source, "choices": visit.choices()})


def named_runs(connection: Connection, run_ids: Sequence[str]) -> list[Row]:
    return _rows(connection, "run_id IN (SELECT unnest(?::VARCHAR[]))", run_ids)


def findings_to_list(judged: Sequence[Row], contract: str | None, cause: str | None) -> list[tuple[str, Row]]:
    """From a run's verdicts, the findings for its row in a list, each with its contract's name.

    First comes the worst of the contract and cause that the list is about, and then the run's worst if that is worse.
    """

    def weight(named: tuple[str, Row]) -> tuple[int, bool]:
        return named[1]["rank"], not named[1]["accepted"]  # an accepted failure must not hide one that alerts

    found = [(verdict["contract"], finding) for verdict in judged for finding in verdict["findings"]]
    about = [
        (name, finding) for name, finding in found if contract in (None, name) and cause in (None, finding["cause"])
    ]
    first, worst = (max(own, key=weight, default=None) for own in (about, found))
    if first and worst and weight(first) == weight(worst):
        return [first]
    return [named for named in (first, worst) if named]


def _rows(connection: Connection, condition: str, values: Sequence[Any]) -> list[Row]:
    statement = f"SELECT {_COLUMNS} FROM all_runs WHERE {condition} ORDER BY start_time DESC, place DESC"
    return list(map(masked_row, dicts(connection, statement, [list(values)]))) if values else []


def _step(asked: Query) -> tuple[str, str] | None:
    return None if asked.keys().isdisjoint({"step", "from", "to"}) else (asked.get("from", ""), asked.get("to", ""))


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

    for key in ("step", "waiting", "inside"):
        if asked.get(key, "1") != "1":
            raise FilterError(key, f"{key}: {asked[key]!r} is not 1, which is its only value")
    contract, status = asked.get("contract"), asked.get("verdict")
    if status and status not in STATUSES:
        raise FilterError("verdict", f"verdict: {status!r} is not one of {', '.join(STATUSES)}")
    rank = STATUSES.index(status) if status else None
    if "tool" in asked:
        add("(list_contains(executed, $tool) OR list_contains(requested, $tool))", tool=asked["tool"])
    if step := _step(asked):
        add("has_path AND takes_step(path, $source, $target)", source=step[0], target=step[1])
    if "conversation" in asked:
        add("conversation_id = $conversation", conversation=asked["conversation"])

    def among(view: str, condition: str = "true", *, is_in: bool = True) -> None:
        chosen = f"SELECT hash(run_id) FROM {view} WHERE fits(contract, $contract::VARCHAR) AND {condition}"
        add(f"hash(run_id) {'IN' if is_in else 'NOT IN'} ({chosen})", contract=contract)

    if "waiting" in asked:
        among("page_waiting")
    if "cause" in asked:  # the verdict is then the finding's own
        among("page_findings", "cause = $cause" + ("" if rank is None else f" AND rank = {rank}"))
        parameters["cause"] = asked["cause"]
    elif rank is not None:
        view = "page_verdicts" if contract else "page_statuses"
        if rank:
            among(view, f"rank = {rank}")
        if status != "fail":
            among(view, f"rank > {rank}", is_in=False)
    elif contract:
        among("page_verdicts")
    return conditions, parameters
