"""`check` on Spark: each shard is judged as any store is, and the reports are added up."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from operator import attrgetter

import msgspec
import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection
from pyspark import StorageLevel
from pyspark.sql import DataFrame

from otel_toolcheck.checking import results
from otel_toolcheck.checking.judging import judge
from otel_toolcheck.checking.results import Group, Report, Tally
from otel_toolcheck.checking.waiving import WaiverUse, combined
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.scale.findings import FindingsFolder
from otel_toolcheck.scale.shards import Shards
from otel_toolcheck.scale.tasks import Batches, batched
from otel_toolcheck.sql import query
from otel_toolcheck.store.run_ids import traces_by_start
from otel_toolcheck.store.selection import Selection

# A row is a shard's totals, one of its groups or one of its results, as JSON. The last three columns order results.
_OUTCOMES = pa.schema(
    {"kind": pa.string(), "text": pa.string(), "start_us": pa.int64(), "run_id": pa.string(), "place": pa.int64()}
)
_ALL_GROUPS = 2**62
_ROWS_AT_ONCE = 5000
# The driver holds one partition of the results at a time.
_RESULTS_IN_PARTITION = 100_000


@dataclass(frozen=True)
class Check:
    contracts: ContractSet
    selection: Selection
    max_unknown: float
    findings: FindingsFolder | None
    listed: bool  # whether each result is wanted
    passes: bool


def check_shards(shards: Shards, check: Check) -> tuple[Report, Iterator[str]]:
    """What summarise() and result_batches() give on one store."""
    outcomes = shards.map(partial(_judge_shard, check), _OUTCOMES).persist(StorageLevel.DISK_ONLY)
    rows = outcomes.where("kind = 'totals'").collect()
    parts = [msgspec.json.decode(row["text"], type=tuple[int, int, list[Tally], list[WaiverUse]]) for row in rows]
    runs, unmatched, tallies, uses = zip(*parts, strict=True)
    report = Report(sum(runs), sum(unmatched), list(map(_added, *tallies)), [], {}, check.max_unknown)
    report.waivers = list(map(combined, *uses))
    _add_groups(report, shards, outcomes, check.contracts)
    if check.findings:
        check.findings.finish(shards.numbers)
    listed = sum(tally.total - (0 if check.passes else tally.passed) for tally in report.contracts)
    return report, _result_batches(outcomes, listed)


def _judge_shard(check: Check, connection: Connection, shard: int) -> Batches:
    judge(connection, check.contracts, check.selection, sees="conversation")
    report = results.summarise(connection, check.contracts, check.max_unknown)
    totals = msgspec.json.encode((report.runs, report.unmatched, report.contracts, report.waivers)).decode()
    yield from batched(_OUTCOMES, [("totals", totals, None, None, None)])
    # A cause that is rare in every shard can still be among the commonest of all.
    yield from _outcomes(connection, "groups", {"most": _ALL_GROUPS}, {"shard": shard})
    if check.listed:
        yield from _outcomes(connection, "results", {"passes": check.passes}, {})
    if check.findings:
        check.findings.write(connection, shard, in_task=True)


def _outcomes(connection: Connection, name: str, parameters: dict[str, int], more: dict[str, int]) -> Batches:
    connection.execute(f"CREATE TEMP TABLE shard_{name} AS\n{query(f'check/{name}')}", parameters)
    for batch in connection.sql(query(f"scale/{name}"), params=more).to_arrow_reader(_ROWS_AT_ONCE):
        yield batch.cast(_OUTCOMES)


def _added(*tallies: Tally) -> Tally:
    names = "passed", "failed", "unknown", "errors", "waived"
    counts = {name: sum(map(attrgetter(name), tallies)) for name in names}
    stopped = next((tally.stopped for tally in tallies if tally.stopped), None)
    return replace(tallies[0], stopped=stopped, **counts)  # type: ignore[arg-type,unused-ignore]


def _add_groups(report: Report, shards: Shards, outcomes: DataFrame, contracts: ContractSet) -> None:
    merged = shards.spark.sql(query("scale/merge_groups"), {"most": results.MOST_GROUPS}, outcomes=outcomes)
    shard_of: dict[str, int] = {}
    for row in merged.collect():
        fields = row.asDict()
        report.causes[row["verdict"]] = fields.pop("of_verdict")
        examples = fields.pop("examples")
        shard_of |= {example["run_id"]: example["shard"] for example in examples}
        report.groups.append(Group(**fields, examples=[example["run_id"] for example in examples]))
    if shard_of:
        traces = sum(shards.ask(partial(traces_by_start, run_ids=list(shard_of))), Counter[str]())
        report.shared_starts = frozenset(start for start, number in traces.items() if number > 1)
    for group in results.aligned_groups(report.groups):
        [contract] = [each for each in contracts.contracts if each.name == group.contract]
        question = partial(results.align_group, contract=contract, group=group)
        [group.alignment] = shards.ask(question, only=shard_of[group.examples[0]])


def _result_batches(outcomes: DataFrame, count: int) -> Iterator[str]:
    order, listed = ("start_us", "run_id", "place"), outcomes.where("kind = 'result'")
    ordered = listed.repartitionByRange(count // _RESULTS_IN_PARTITION + 1, *order).sortWithinPartitions(*order)
    rows = ordered.select("text").toLocalIterator()
    while batch := ",".join(row[0] for row in islice(rows, _ROWS_AT_ONCE)):
        yield batch
