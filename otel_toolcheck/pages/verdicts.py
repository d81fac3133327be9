"""Where a page's verdicts come from: the watch's stored ones if there are any, else a check made on the spot."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.checking.judging import judge
from otel_toolcheck.pages.scope import Row
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts, scalar
from otel_toolcheck.store.selection import Selection

# By rank. A warning is a failure that leaves the exit status of `toolcheck check` alone.
STATUSES = ("unjudged", "pass", "unknown", "warning", "fail")
JUDGED_ON_THE_SPOT = 2000


@dataclass(frozen=True)
class VerdictSource:
    stored: bool
    only_latest: int | None = None  # set when there were too many runs to judge them all


def use_stored(connection: Connection) -> bool:
    """Point page_verdicts and page_findings at the stored tables, and say whether they hold any for this scope."""
    _use(connection, "verdicts", "findings")
    return bool(scalar(connection, "SELECT true FROM page_verdicts LIMIT 1"))


def use_last_check(connection: Connection) -> None:
    _use(connection, "check_results", "check_findings")


def use_best(connection: Connection, contracts: ContractSet) -> VerdictSource:
    if use_stored(connection):
        return VerdictSource(stored=True)
    latest = "SELECT run_id, start_time, landed_at FROM page_runs ORDER BY start_time DESC LIMIT ?"
    runs = list(dicts(connection, latest, [JUDGED_ON_THE_SPOT + 1]))
    if runs:
        judge_now(connection, contracts, runs[:JUDGED_ON_THE_SPOT])
    return VerdictSource(stored=False, only_latest=JUDGED_ON_THE_SPOT if len(runs) > JUDGED_ON_THE_SPOT else None)


def judge_now(connection: Connection, contracts: ContractSet, runs: Sequence[Row]) -> None:
    # The bounds change nothing but how much of the store is read.
    first: datetime = min(run["start_time"] for run in runs)
    landed = min(run["landed_at"] for run in runs)
    judge(connection, contracts, Selection(since=first), landed_since=landed, run_ids=[run["run_id"] for run in runs])
    use_last_check(connection)


def of_runs(connection: Connection, runs: Sequence[Row]) -> dict[str, list[Row]]:
    """Each run's verdicts by its id, the worst first."""
    by_run: dict[str, list[Row]] = defaultdict(list)
    if runs:
        starts = [run["start_time"] for run in runs]
        wanted = {"run_ids": [run["run_id"] for run in runs], "first": min(starts), "last": max(starts)}
        for row in dicts(connection, query("pages/run_verdicts"), wanted):
            by_run[row["run_id"]].append(row)
    return by_run


def _use(connection: Connection, verdicts: str, findings: str) -> None:
    connection.execute(query("pages/verdict_views").format(verdicts=verdicts, findings=findings))
