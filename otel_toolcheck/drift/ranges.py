"""The times that a command covers, where its options leave them open."""

import logging
from dataclasses import replace
from datetime import datetime, timedelta

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift.results import Report
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store.filter_hints import unknown_names
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.times import iso, now

_log = logging.getLogger(__name__)

# Runs younger than this may still be going, and would count as incomplete.
_SETTLING = timedelta(minutes=2)
_STALE = timedelta(hours=1)
_SECOND = timedelta(seconds=1)


def window_of(connection: Connection, selection: Selection, window: timedelta | None) -> tuple[datetime, timedelta]:
    """The window's end and length. By default it ends with the newest run and reaches back to the oldest."""
    if selection.since and window:
        if selection.until:
            raise ToolcheckError("--since, --until and --window say more than a window needs: give two of them")
        return selection.since + window, window
    first, last = _extent(connection, selection)
    if not selection.until and last and last > now():
        past = _extent(connection, up_to_now(selection))
        if past[0]:
            if last > now() + _SETTLING:
                _log.warning("Runs dated in the future, up to %s, are left out.", iso(last.replace(microsecond=0)))
            first, last = past
    for hint in unknown_names(connection, selection) if first is None else ():
        _log.warning("%s", hint)
    until = selection.until or _newest(first, last)
    since = selection.since or (first or until).replace(microsecond=0)
    return until, window or max(until - since, _SECOND)


def covered(report: Report, selection: Selection, has_window: bool) -> Selection:
    """The selection of runs that the report depends on. An end that the options leave open stays open."""
    plan = report.plan
    since: datetime | None = plan.since
    if plan.baseline_is_pinned:
        since = min((look.comparison.window_start for look in report.looks), default=plan.window_start)
    elif plan.compare and not has_window:
        since = selection.since
    return replace(plan.selection, since=since, until=plan.until if selection.since and has_window else selection.until)


def up_to_now(selection: Selection) -> Selection:
    """The selection, ending now if it has no end: this leaves out runs that a wrong clock dated in the future."""
    return replace(selection, until=selection.until or now())


def _extent(connection: Connection, selection: Selection) -> tuple[datetime | None, datetime | None]:
    extent = f"SELECT min(start_time), max(start_time) FROM runs WHERE {SELECTED}"
    first, last = connection.execute(extent, selection.parameters()).fetchall()[0]
    return first, last


def _newest(first: datetime | None, last: datetime | None) -> datetime:
    present = now().replace(microsecond=0)
    if first is None or last is None:
        return present
    if first < present - _SETTLING < last:
        return present - _SETTLING
    if last < present - _STALE:
        _log.warning(
            "The window ends with the newest run, at %s. Use --until for another time.",
            iso(last.replace(microsecond=0)),
        )
    return last.replace(microsecond=0) + _SECOND


def compared_values(connection: Connection) -> list[str]:
    """The commonest values of the attribute that the last tally compared."""
    rows = connection.execute(
        "SELECT compared FROM drift_covered WHERE compared IS NOT NULL GROUP BY ALL ORDER BY count(*) DESC, 1 LIMIT 10"
    )
    return [value for (value,) in rows.fetchall()]
