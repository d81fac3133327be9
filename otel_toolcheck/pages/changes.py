"""The pages that show what changed: alerts, and paths."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.alerts import Alert, read_alerts, undelivered
from otel_toolcheck.pages import listing, news, summaries, transitions, trends, verdicts
from otel_toolcheck.pages.parameters import FilterError
from otel_toolcheck.pages.scope import NO_NAME, NotFoundError, Scope, agents_in_scope, extent, given_time
from otel_toolcheck.pages.transitions import Step, Transitions
from otel_toolcheck.pages.visit import Page, Visit
from otel_toolcheck.rules.language import HEALTH
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts, scalar
from otel_toolcheck.store.selection import ENVIRONMENT, Selection
from otel_toolcheck.watch import progress

_WINDOW = timedelta(days=1)
_BASELINE = timedelta(days=7)
_MOST_CLOSED = 200
_MOST_CAUSES = 5
_MOST_NEWS = 20
_ENOUGH_FOR_A_SHARE = 10
_SHOWN_AFTERWARDS = timedelta(days=7)


def alerts(visit: Visit) -> Page:
    connection, stored = visit.connection, read_alerts(visit.connection)
    scope = visit.enter() if visit.agents else Scope(visit.asked.get("service"), visit.asked.get("agent"))
    latest = [alert for alert in reversed(stored) if summaries.concerns(alert, scope)]
    source = verdicts.use(connection, visit.contracts, scope, watched=True)
    context = {
        "open": [alert for alert in latest if alert.state == "open"],
        "closed": [alert for alert in latest if alert.state != "open"][:_MOST_CLOSED],
        "news": news.new_questions(connection, scope, _MOST_NEWS),
        "hidden": len(stored) - len(latest),
        "watched": bool(stored) or source.is_watched,
        "source": source,
    }
    return Page("alerts", context)


def alert(visit: Visit) -> Page:
    connection, number = visit.connection, visit.asked["id"]
    shown = next((alert for alert in read_alerts(connection) if str(alert.id) == number), None)
    if shown is None:
        raise NotFoundError(f"there is no alert {number}")
    if shown.source not in ("drift", "contract"):  # it has no runs to show
        return Page("condition", {"alert": shown, "undelivered": undelivered(connection)})
    window = _window_of(connection, shown)
    compared = transitions.compare(connection, window, shown.baseline_start, shown.baseline_end, _alerted(shown))
    latest = extent(visit.agents)[1] if visit.agents else window.until
    until = max(min(latest, shown.last_seen + _SHOWN_AFTERWARDS), window.until)
    since = max(min(shown.baseline_start, window.since), window.since - _BASELINE)
    history = _history(visit, visit.enter(window.during(since, until)), shown, compared)
    examples = listing.named_runs(connection, [*shown.examples, *shown.baseline_examples])
    source, in_window, causes, judged = history["source"], None, [], {}
    if shown.contract:
        judged = verdicts.listed(connection, source, examples)
        in_window = verdicts.during(connection, visit.contracts, source, window.since, window.until)
        causes = summaries.causes(connection, shown.contract, _MOST_CAUSES)
    if any(run["run_id"] not in judged for run in examples):
        judged = verdicts.of_runs(connection, visit.contracts, examples, shown.contract)
    sides = [[run for run in examples if run["run_id"] in named] for named in (shown.examples, shown.baseline_examples)]
    after, before = ({tool for run in side for tool in run["executed"] or run["requested"] or ()} for side in sides)
    context = {
        "alert": shown,
        "marked": (after ^ before) & set(shown.tools),
        "transitions": compared,
        "undelivered": undelivered(connection),
        "in_window": in_window,
        "causes": causes,
        "examples": sides[0],
        "baseline_examples": sides[1],
        "verdicts": judged,
    }
    return Page("alert", context | history)


def _window_of(connection: Connection, alert: Alert) -> Scope:
    """The runs that raised it: its agent's, in its environment, and within the filter of the watch's config."""
    checkpoint = progress.read(connection).checkpoints.get(alert.contract or HEALTH)
    watched = checkpoint.selection if checkpoint else Selection()
    where = watched.where
    if alert.tracking.environments is not None:
        # A drift alert follows an agent that starts or stops naming its environment, and keeps the one that fired it.
        covered = [*alert.tracking.environments, *([alert.environment] if alert.source == "drift" else [])]
        own = [(ENVIRONMENT, name or NO_NAME) for name in dict.fromkeys(covered)]
        # Where no run names an environment, the links need not speak of one.
        is_needed = alert.environment or scalar(connection, "SELECT true FROM runs WHERE environment NOT NULL LIMIT 1")
        where = (*(pair for pair in where if pair[0] != ENVIRONMENT), *(own if is_needed else ()))
    names = alert.service or NO_NAME, alert.agent or NO_NAME, watched.intent
    return Scope(*names, alert.window_start, alert.window_end, where)


def _alerted(alert: Alert) -> transitions.Alerted:
    risen = alert.tracking.risen
    return {
        (each.tool, each.detail if each.kind == "next" else None): None if risen is None else each in risen
        for each in alert.tracking.features
        if each.kind in ("next", "uses")
    }


def _history(visit: Visit, scope: Scope, alert: Alert, compared: Transitions) -> dict[str, Any]:
    """Whatever shows the trouble best over time: a contract's verdicts, the share of a step, or all verdicts."""
    connection, step = visit.connection, None if alert.contract else _step_of(alert, compared)
    source = None if step else verdicts.use(connection, visit.contracts, scope, alert.contract)
    found = trends.traffic(connection, source.scope if source else scope, 1).trends
    trend = found[0] if found else trends.Trend(scope, trends.Buckets.over(scope))
    if source and alert.contract:
        own = trends.of_contracts(connection, source, alert.contract)[alert.contract]
        return {"source": source, "trend": replace(own, changes=trend.changes) if own.totals else None}
    if source:
        trends.add_verdicts(connection, source, found)
        return {"source": source, "trend": trend if found else None}
    assert step
    asked = {"source": step.source, "target": step.target, "one_in": transitions.one_in(trend.totals.total())}
    rows = list(dicts(connection, query("pages/step_trend"), trend.buckets.parameters() | asked))
    # One run in a quiet hour would stand at 100% and flatten the rest.
    enough = min(_ENOUGH_FOR_A_SHARE, max((row["runs"] for row in rows), default=0) / 2)
    shares = {row["bucket"]: {"taking": 100 * row["taking"] / row["runs"]} for row in rows if row["runs"] >= enough}
    return {"source": None, "trend": trend, "step": step, "shares": shares}


def _step_of(alert: Alert, compared: Transitions) -> Step | None:
    feature = alert.tracking.feature
    if feature and feature.kind == "next":
        named = (feature.tool, feature.detail)
        return next((step for step in compared.steps if (step.source, step.target) == named), None)
    return next((step for step in compared.changed if {step.source, step.target} & set(alert.tools)), None)


def paths(visit: Visit) -> Page:
    """The paths of the busiest agent that fits the filter. With no time given, they end at its own latest run."""
    connection, asked = visit.connection, visit.asked
    scope = visit.enter()
    fitting = agents_in_scope(connection)
    if "since" in asked or "until" in asked:
        busiest = "SELECT named(service), named(agent) FROM page_runs GROUP BY ALL ORDER BY count(*) DESC, 1, 2 LIMIT 1"
        in_range = connection.execute(busiest).fetchall()
        fitting = [own for own in fitting if (own.service, own.agent) in in_range] or fitting
    chosen = fitting[:1] or visit.agents
    first, end = extent(chosen)
    # A young store is cut in two, so that there is something to compare.
    scope = Scope.parse(asked, chosen, min(_WINDOW, timedelta(seconds=(end - first).total_seconds() // 2)))
    if fitting:
        scope = replace(scope, service=fitting[0].service, agent=fitting[0].agent)
    until = given_time(asked, "baseline_until") or scope.since
    since = given_time(asked, "baseline_since")
    if since and since >= until:
        raise FilterError("baseline_since", f"baseline_since ({since} UTC) is not before baseline_until ({until} UTC)")
    compared = transitions.compare(connection, scope, since or min(max(until - _BASELINE, first), until), until)
    context = {"scope": scope, "transitions": compared, "focus": asked.get("tool"), "choices": visit.choices()}
    return Page("paths", context)
