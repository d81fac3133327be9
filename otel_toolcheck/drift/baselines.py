"""Named baselines. They are stored as counts, so they outlive the runs that they were made from."""

import re
from dataclasses import dataclass
from datetime import datetime

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift import counts
from otel_toolcheck.drift.counts import Counts
from otel_toolcheck.drift.plan import DAY, EPOCH, HOUR, Plan
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.times import now

_FORMAT = 1
_NAME = re.compile(r"[A-Za-z][\w.-]*")


@dataclass(frozen=True)
class Baseline:
    name: str
    service: str | None
    since: datetime
    until: datetime
    stratified_by: str
    runs: int
    saved_at: datetime
    counts: Counts


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise ToolcheckError(
            f"{name!r} cannot name a baseline: start with a letter, then use letters, digits and _ . -"
        )


def pin(connection: Connection, name: str, plan: Plan, verdicts: str = counts.NO_VERDICTS) -> Baseline:
    """Count the runs of the plan's window, hour by hour, as a baseline to be saved."""
    check_name(name)
    hourly = {"since": plan.window_start, "window_start": EPOCH, "fine": HOUR, "coarse": HOUR, "block": DAY}
    counts.tally(connection, plan.variables() | hourly, verdicts)
    connection.execute("CREATE OR REPLACE TEMP VIEW drift_kept AS SELECT * REPLACE (0 AS side) FROM drift_tally")
    since = scalar(connection, "SELECT min(first_seen) FROM drift_kept")
    if since is None:
        raise ToolcheckError("no runs match, so there is no baseline to save")
    return from_tally(connection, name, plan, since, plan.until)


def from_tally(connection: Connection, name: str, plan: Plan, since: datetime, until: datetime) -> Baseline:
    """The tally rows in drift_kept as a baseline."""
    runs = scalar(connection, "SELECT coalesce(sum(runs), 0)::BIGINT FROM drift_kept")
    kept = counts.export(connection, "drift_kept", plan.embeddings)
    return Baseline(name, plan.service, since, until, plan.by, runs, now(), kept)


def save(connection: Connection, baseline: Baseline) -> None:
    """Call inside a transaction: it replaces a baseline of the same name."""
    delete(connection, baseline.name)
    row = vars(baseline) | {"format": _FORMAT, "counts": msgspec.msgpack.encode(baseline.counts)}
    connection.execute(f"INSERT INTO baselines ({', '.join(row)}) VALUES (${', $'.join(row)})", row)


def delete(connection: Connection, name: str) -> bool:
    return bool(scalar(connection, "DELETE FROM baselines WHERE name = $name", {"name": name}))


def exists(connection: Connection, name: str) -> bool:
    return bool(scalar(connection, "SELECT count(*) FROM baselines WHERE name = $name", {"name": name}))


def load(connection: Connection, name: str) -> Baseline:
    rows = connection.execute("FROM baselines WHERE name = $name", {"name": name}).fetchall()
    if not rows:
        raise _unknown(connection, name)
    _, service, since, until, by, runs, saved_at, version, blob = rows[0]
    if version != _FORMAT:
        raise ToolcheckError(f"the baseline {name!r} was saved by another version of toolcheck; save it again")
    return Baseline(name, service, since, until, by, runs, saved_at, msgspec.msgpack.decode(blob, type=Counts))


def load_for(connection: Connection, plan: Plan) -> Baseline | None:
    """The plan's pinned baseline, if it has one."""
    if not isinstance(plan.baseline, str):
        return None
    baseline = load(connection, plan.baseline)
    if baseline.stratified_by != plan.by:
        raise ToolcheckError(
            f"the baseline {baseline.name!r} is stratified by {baseline.stratified_by}, not by {plan.by}: "
            f"use --by {baseline.stratified_by}, or save it again"
        )
    return baseline


def _unknown(connection: Connection, name: str) -> ToolcheckError:
    names = scalar(connection, "SELECT string_agg(name, ', ' ORDER BY name) FROM baselines")
    hint = f"there are: {names}" if names else "save one with `toolcheck baseline save NAME`"
    return ToolcheckError(f"there is no baseline named {name!r}; {hint}")
