"""The pages that compare runs when they are asked for: an upgrade side by side, and outliers."""

from dataclasses import replace
from datetime import timedelta

from otel_toolcheck.checking.judging import judge, stopped_queries, stopped_sentence
from otel_toolcheck.drift import counts, engine
from otel_toolcheck.drift.outliers import find_outliers
from otel_toolcheck.drift.plan import DAY, WEEK, Compare, Plan
from otel_toolcheck.drift.results import Report
from otel_toolcheck.pages.parameters import FilterError
from otel_toolcheck.pages.scope import Scope
from otel_toolcheck.pages.visit import Page, Visit
from otel_toolcheck.report import upgrade as tables
from otel_toolcheck.report.drift import notes
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.store.selection import SELECTED

# A landing waits for the page, so these bound its work. The commands have no such limit.
_MOST_COMPARED, _MOST_REVIEWED = 20_000, 2000
_MOST_VALUES = 50
_COLUMNS = {"model": "model", "service.version": "service_version"}


def upgrade(visit: Visit) -> Page:
    asked, attribute = visit.asked, visit.asked.get("attribute", "model")
    if attribute not in _COLUMNS:
        raise FilterError("attribute", f"{attribute!r} is not one of {', '.join(_COLUMNS)}; use drift --compare")
    whole = visit.enter()
    scope, is_cut = _latest(visit, whole, _MOST_COMPARED)
    if asked.keys().isdisjoint({"attribute", "old", "new"}):
        attribute = next((own for own in _COLUMNS if _last_change(visit, own)), attribute)
    rows = visit.connection.execute(
        f"""SELECT {_COLUMNS[attribute]} AS value FROM page_runs WHERE value IS NOT NULL
        GROUP BY value ORDER BY min(start_time) DESC, value LIMIT {_MOST_VALUES}"""
    ).fetchall()
    values = [value for (value,) in rows]  # the newest first
    if asked.keys().isdisjoint({"old", "new"}):
        new, old = _last_change(visit, attribute) or (None, None)
    else:
        new = asked.get("new") or next((value for value in values if value != asked.get("old")), None)
        old = asked.get("old") or next((value for value in values if value != new), None)
    report = _compare(visit, scope, Compare(attribute, old, new)) if old and new and old != new else None
    context = {"attribute": attribute, "attributes": list(_COLUMNS), "values": values, "old": old, "new": new}
    context |= {"scope": scope, "whole": whole, "is_cut": is_cut, "choices": visit.choices()}
    return Page("upgrade", context | {"report": report, "tables": tables, "notes": notes})


def _last_change(visit: Visit, attribute: str) -> list[str] | None:
    """The newest value and the one before it, of the busiest agent that has two."""
    change: list[str] | None = scalar(
        visit.connection,
        f"""SELECT list(value ORDER BY first DESC, value)[:2] FROM (
            SELECT service, agent, {_COLUMNS[attribute]} AS value, min(start_time) AS first, count(*) AS runs
            FROM page_runs WHERE value IS NOT NULL GROUP BY ALL
        ) GROUP BY service, agent HAVING count(*) > 1 ORDER BY sum(runs) DESC, service, agent LIMIT 1""",
    )
    return change


def _compare(visit: Visit, scope: Scope, compare: Compare) -> Report:
    connection, selection, verdicts = visit.connection, scope.selection(), counts.NO_VERDICTS
    if visit.contracts.contracts:
        judge(connection, visit.contracts, selection, health=False)
        verdicts = counts.CHECKED
    plan = Plan(scope.until, scope.until - scope.since, service=scope.service, compare=compare)
    plan = replace(plan, agent=scope.agent, intent=scope.intent, where=scope.where)
    report = engine.drift(connection, plan, verdicts)
    if visit.contracts.contracts and (stopped := stopped_queries(connection)):
        report.not_judged = "; ".join(stopped_sentence(*each) for each in stopped.items())
    return report


def outliers(visit: Visit) -> Page:
    asked = Scope.parse(visit.asked, visit.agents, DAY)
    scope, is_cut = _latest(visit, asked, _MOST_REVIEWED)
    reviews = find_outliers(visit.connection, scope.during(scope.since - WEEK, scope.until).selection(), scope.since)
    context = {"scope": scope, "is_cut": is_cut, "choices": visit.choices(), "reviews": reviews}
    return Page("outliers", context | {"whole": asked})


def _latest(visit: Visit, scope: Scope, most: int) -> tuple[Scope, bool]:
    """Enter the scope, shortened to about its latest `most` runs. Also gives whether it was."""
    first = scalar(
        visit.connection,
        f"SELECT start_time FROM runs WHERE {SELECTED} ORDER BY start_time DESC LIMIT 1 OFFSET {most}",
        scope.selection().parameters(),
    )
    since = min(first, scope.until - timedelta(seconds=1)) if first else scope.since
    return visit.enter(replace(scope, since=since)), first is not None
