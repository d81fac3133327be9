"""The entry points of drift detection: from a store, or from counts, to a Report."""

from collections.abc import Mapping, Sequence

import duckdb
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift import baselines, counts, environments
from otel_toolcheck.drift.baselines import Baseline
from otel_toolcheck.drift.comparisons import BaselineBounds, plan_looks
from otel_toolcheck.drift.counts import Counts
from otel_toolcheck.drift.environments import Takeover
from otel_toolcheck.drift.explain import explain
from otel_toolcheck.drift.findings import group_findings, name_tools
from otel_toolcheck.drift.plan import Plan
from otel_toolcheck.drift.results import Agent, Look, Report
from otel_toolcheck.drift.shifts import find_shifts
from otel_toolcheck.drift.upgrade import compare_sides
from otel_toolcheck.drift.values import name_values
from otel_toolcheck.sql import query
from otel_toolcheck.store import connections

# A saving in this share of runs is good news. In fewer, it is likelier that some runs now leave work out or end early.
_BROAD = 0.2


def drift(connection: Connection, plan: Plan, verdicts: str = counts.NO_VERDICTS) -> Report:
    """Count and decide on one store. `verdicts` is a relation with run_id, contract and verdict."""
    plan, pinned = baselines.load_for(connection, plan)
    counts.tally(connection, plan.variables(), verdicts)
    return decide_in_place(connection, plan, pinned)


def decide(summed: Counts, plan: Plan, pinned: Baseline | None = None) -> Report:
    """Decide on counts that were made elsewhere. If the plan names a pinned baseline, pass it."""
    if plan.baseline_is_pinned and pinned is None:
        raise ValueError(f"the plan names the baseline {plan.baseline!r}, which was not passed")
    with connections.prepare(duckdb.connect(config=connections.configuration(files=True))) as connection:
        counts.add(connection, summed)
        return decide_in_place(connection, plan, pinned)


def decide_in_place(
    connection: Connection,
    plan: Plan,
    pinned: Baseline | None,
    bounds: Mapping[Agent, BaselineBounds] | None = None,
    takeovers: Sequence[Takeover] | None = None,
) -> Report:
    """The Report for the counts in the connection's temporary tables.

    `bounds` limits single agents' baselines. Pass `takeovers` if follow_takeovers() has been run on these counts.
    """
    if takeovers is None:
        takeovers = environments.follow_takeovers(connection, plan)
    borrowed = {one.new: one.old.environment for one in takeovers if one.at > plan.since and not pinned}
    if pinned:
        counts.add(connection, pinned.counts)
        borrowed = environments.lend_baseline(connection, plan) if plan.by_environment else {}
    if not plan.compare:
        baselines.narrow(connection, plan)
    default = BaselineBounds((pinned.since, pinned.until)) if pinned else BaselineBounds()
    looks = plan_looks(connection, plan, bounds or {}, default)
    connection.execute(query("drift/features"))
    fill_looks(connection, looks, plan.embeddings)

    # The last window alone replaces the pooled windows only if it has a finding: pooling dilutes a sudden change.
    # An accumulated look is reported only if it alone has one.
    chosen: dict[Agent, Look] = {}
    for look in looks:
        agent = look.comparison.whose
        first = chosen.setdefault(agent, look)
        if look.comparison.accumulated:
            first.counterpart, look.counterpart = look, first
            if look.findings and not first.findings:
                chosen[agent] = look
        elif look.findings:
            chosen[agent] = look
    report = Report(plan, list(chosen.values()))
    present = {name for (name,) in connection.execute("SELECT DISTINCT attribute FROM drift_conditions").fetchall()}
    rows = connection.execute(query("drift/uncompared_contracts")).fetchall() if pinned else []
    uncompared = {Agent(*whose): names for *whose, names in rows}
    for agent, look in chosen.items():
        look.uncompared_contracts = uncompared.get(agent, [])
        look.baseline_environment = borrowed.get(agent)
        look.absent_attributes = [name for name in plan.suspects if name not in present]
    explain(connection, report.findings, over_time=plan.compare is None)
    name_values(connection, report.findings)
    if plan.compare:
        compare_sides(connection, report)
    return report


def fill_looks(connection: Connection, looks: Sequence[Look], embeddings: str | None = None) -> None:
    """Fill in the looks and their findings, once the connection holds counts and their features."""
    shifts = find_shifts(connection, looks, embeddings)
    for look in looks:
        found = group_findings(look, shifts.get(look.comparison.look, []))
        savings = [finding for finding in found if finding.is_a_saving and finding.share >= _BROAD]
        look.findings = [finding for finding in found if finding not in savings]
        look.savings = [finding.message for finding in savings]
    if diffuse := [finding for look in looks for finding in look.findings if finding.is_diffuse]:
        numbers = [finding.look.comparison.look for finding in diffuse]
        involved = dict(connection.execute(query("drift/involved"), {"looks": numbers}).fetchall())
        for finding, number in zip(diffuse, numbers, strict=True):
            name_tools(finding, involved.get(number, []))
