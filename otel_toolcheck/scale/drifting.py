"""`drift` on Spark: each shard is counted as any store is, and the sum is decided once."""

from functools import partial
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.checking.judging import judge, stopped_queries, stopped_sentence
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.drift import baselines, counts, engine, ranges
from otel_toolcheck.drift.counts import Counts
from otel_toolcheck.drift.plan import Plan
from otel_toolcheck.drift.results import Report
from otel_toolcheck.errors import NotJudgedError
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.scale import scratch
from otel_toolcheck.scale.shards import Shards
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts, load_rows
from otel_toolcheck.store.selection import SELECTED, Selection

Answer = tuple[Counts, list[str]]  # and the values of the compared attribute


def load_time_ranges(shards: Shards, connection: Connection, selection: Selection) -> None:
    """Give the connection each service's first and last selected run, which is all that choosing a window reads.

    They have only a service and a time, so the rest of the filter must not be applied to them again.
    """
    rows = [row for answer in shards.ask(partial(_time_ranges, selection)) for row in answer]
    names = dict.fromkeys(("service", "agent", "intent", "environment", "attributes"), "VARCHAR")
    load_rows(connection, "runs", names | {"start_time": "TIMESTAMP"}, rows)


def _time_ranges(selection: Selection, connection: Connection) -> list[dict[str, Any]]:
    return list(dicts(connection, query("scale/time_range").replace("{selected}", SELECTED), selection.parameters()))


def drift_shards(shards: Shards, connection: Connection, plan: Plan, contracts: list[str] | None) -> Report:
    """What engine.drift() gives on one store, if that does not group runs by their questions."""
    plan, pinned = baselines.load_for(connection, plan)
    answers = shards.ask(partial(_count, plan, load_contracts(contracts) if contracts else None), merge=_merge)
    compared = [{"compared": value} for _, values in answers for value in values]
    load_rows(connection, "drift_covered", {"compared": "VARCHAR"}, compared)
    counts.add(connection, sum((counted for counted, _ in answers), Counts()))
    return engine.decide_in_place(connection, plan, pinned)


def _count(plan: Plan, contracts: ContractSet | None, connection: Connection) -> Answer:
    if contracts:
        judge(connection, contracts, plan.selection, health=False, sees="conversation")
        for name, reason in stopped_queries(connection).items():
            raise NotJudgedError(stopped_sentence(name, reason))
    counted = counts.count(connection, plan, counts.CHECKED if contracts else counts.NO_VERDICTS)
    return counted, ranges.compared_values(connection)


def _merge(answers: list[Answer]) -> Answer:
    with scratch.scratch_path(in_task=True) as path, scratch.new_store(path, {}) as connection:
        counts.add(connection, sum((counted for counted, _ in answers), Counts()))
        return counts.export(connection, "drift_tally"), [value for _, values in answers for value in values]
