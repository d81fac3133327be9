"""Named baselines. They are stored as counts, so they outlive the runs that they were made from."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift import counts, environments
from otel_toolcheck.drift.counts import Counts
from otel_toolcheck.drift.plan import DAY, EPOCH, HOUR, Plan
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts, scalar
from otel_toolcheck.store.selection import ENVIRONMENT, NO_NAME, Selection, Where, values_by_key
from otel_toolcheck.times import now

_FORMAT = 1
_NAME = re.compile(r"[A-Za-z][\w.-]*")

Filtered = TypeVar("Filtered", Plan, Selection)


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
    # With `service`, the filter that it was saved with.
    agent: str | None = None
    intent: str | None = None
    where: Where = ()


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
    environments.follow_takeovers(connection, plan)
    connection.execute("CREATE OR REPLACE TEMP VIEW drift_kept AS SELECT * REPLACE (0 AS side) FROM drift_tally")
    since = scalar(connection, "SELECT min(first_seen) FROM drift_kept")
    if since is None:
        raise ToolcheckError("no runs match, so there is no baseline to save")
    return from_tally(connection, name, plan, since, plan.until)


def from_tally(connection: Connection, name: str, plan: Plan, since: datetime, until: datetime) -> Baseline:
    """The tally rows in drift_kept as a baseline."""
    runs = scalar(connection, "SELECT coalesce(sum(runs), 0)::BIGINT FROM drift_kept")
    kept = counts.export(connection, "drift_kept", plan.embeddings)
    return Baseline(name, plan.service, since, until, plan.by, runs, now(), kept, plan.agent, plan.intent, plan.where)


def save(connection: Connection, baseline: Baseline) -> None:
    """Call inside a transaction: it replaces a baseline of the same name."""
    delete(connection, baseline.name)
    row = vars(baseline) | {"format": _FORMAT, "counts": msgspec.msgpack.encode(baseline.counts)}
    row["attributes"] = row.pop("where")
    connection.execute(f"INSERT INTO baselines ({', '.join(row)}) VALUES (${', $'.join(row)})", row)


def delete(connection: Connection, name: str) -> bool:
    return bool(scalar(connection, "DELETE FROM baselines WHERE name = $name", {"name": name}))


def exists(connection: Connection, name: str) -> bool:
    return bool(scalar(connection, "SELECT count(*) FROM baselines WHERE name = $name", {"name": name}))


def load(connection: Connection, name: str) -> Baseline:
    rows = list(dicts(connection, "FROM baselines WHERE name = $name", {"name": name}))
    if not rows:
        raise _unknown(connection, name)
    row = rows[0]
    if row.pop("format") != _FORMAT:
        raise ToolcheckError(f"the baseline {name!r} was saved by another version of toolcheck; save it again")
    row["where"] = tuple(map(tuple, row.pop("attributes") or ()))
    row["counts"] = msgspec.msgpack.decode(row["counts"], type=Counts)
    return Baseline(**row)


def load_for(connection: Connection, plan: Plan) -> tuple[Plan, Baseline | None]:
    """The plan, with the filter of its pinned baseline added, and that baseline, if it has one."""
    if not isinstance(plan.baseline, str):
        return plan, None
    baseline = load(connection, plan.baseline)
    if baseline.stratified_by != plan.by:
        raise ToolcheckError(
            f"the baseline {baseline.name!r} is stratified by {baseline.stratified_by}, not by {plan.by}: "
            f"use --by {baseline.stratified_by}, or save it again"
        )
    return with_filter_of(baseline, plan), baseline


def with_filter_of(baseline: Baseline, asked: Filtered) -> Filtered:
    """`asked`, with the baseline's filter wherever it has none. Raises if the baseline cannot answer the result."""
    where = _completed(asked.where, baseline.where)
    both = replace(asked, agent=asked.agent or baseline.agent, intent=asked.intent or baseline.intent, where=where)
    if reason := why_unfit(baseline, both):
        raise ToolcheckError(f"the baseline {baseline.name!r} {reason}; save one with the filter that you want")
    return both


def _completed(own: Where, other: Where) -> Where:
    keys = values_by_key(own)
    return tuple(sorted([*own, *(pair for pair in other if pair[0] not in keys)]))


def why_unfit(baseline: Baseline, asked: Plan | Selection) -> str | None:
    """Why the baseline's counts cannot be made to stand for just the runs of that filter, if they cannot."""
    told_apart = {"--agent ", f"--where {ENVIRONMENT}="}
    if baseline.stratified_by == "intent":
        told_apart.add("--intent ")
    saved, wanted = _options(baseline), _options(asked)
    for option in saved | wanted:
        has, needs = saved.get(option, set()), wanted.get(option, set())
        if has and not (needs and needs <= has):
            return f"holds only runs of {_written({option: has})}"
        if needs != has and option not in told_apart:
            return f"does not tell which of its runs match {_written({option: needs})}"
    return None


def filter_text(chosen: Baseline | Plan | Selection) -> str:
    """The agent, intent and attributes as options of a command; empty if there are none."""
    return _written(_options(chosen))


def _options(chosen: Baseline | Plan | Selection) -> dict[str, set[str]]:
    names = {option: {name} for option, name in (("--agent ", chosen.agent), ("--intent ", chosen.intent)) if name}
    return names | {f"--where {key}=": set(values) for key, values in values_by_key(chosen.where).items()}


def _written(options: dict[str, set[str]]) -> str:
    return " ".join(option + value for option, values in options.items() for value in sorted(values))


def narrow(connection: Connection, plan: Plan) -> None:
    """Apply the plan's filter to the rows that saved baselines added to the tally."""
    intent = plan.intent if plan.by == "intent" else None  # otherwise the baseline was saved with just that intent
    names = {"service": plan.service, "agent": plan.agent, "intent": intent, "environments": plan.environments}
    if any(names.values()):
        connection.execute(query("drift/narrow"), names | {"no_name": NO_NAME})
    if not plan.by_environment:
        connection.execute("UPDATE drift_tally SET environment = ''")


def _unknown(connection: Connection, name: str) -> ToolcheckError:
    names = scalar(connection, "SELECT string_agg(name, ', ' ORDER BY name) FROM baselines")
    hint = f"there are: {names}" if names else "save one with `toolcheck baseline save NAME`"
    return ToolcheckError(f"there is no baseline named {name!r}; {hint}")
