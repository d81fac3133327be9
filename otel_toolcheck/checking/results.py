"""Reading what judging.judge() left: the results one by one, or summed up as a report."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.checking.alignment import Alignment, align
from otel_toolcheck.checking.waiving import WaiverUse, waiver_uses
from otel_toolcheck.errors import Exit, ToolcheckError
from otel_toolcheck.rules.answers import Finding as Finding
from otel_toolcheck.rules.language import HEALTH, Contract, ContractSet
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts, run
from otel_toolcheck.store.run_ids import shared_starts

_BATCH = 5000
MOST_GROUPS = 1000
_ALIGNED_GROUPS = 1


class Result(msgspec.Struct, frozen=True):
    run_id: str
    trace_id: str
    contract: str
    verdict: str
    findings: list[Finding]
    intent: str | None = None


@dataclass(frozen=True)
class Tally:
    """The verdicts of one contract, counted."""

    name: str
    severity: str | None  # None for the health checks, which each have their own
    passed: int
    failed: int
    unknown: int
    errors: int  # the failures that set the exit status
    stopped: str | None = None  # why its own SQL did not finish
    waived: int = 0

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.unknown + self.waived


@dataclass
class Group:
    """The results of one contract that share a cause."""

    contract: str
    rules: list[str]
    verdict: str
    severity: str
    cause: str
    message: str  # that of one of them
    count: int
    examples: list[str]
    side: str | None = None  # "requests" if a sequence failed in what the model asked for, and not in the calls
    alignment: Alignment | None = None  # of the first example
    reason: str | None = None  # of the waiver, if the verdict is waived


@dataclass
class Report:
    runs: int
    unmatched: int  # runs that no contract applied to
    contracts: list[Tally]
    groups: list[Group]
    causes: dict[str, int]  # how many groups each verdict has, as `groups` holds only the largest
    max_unknown: float
    results: list[Result] = field(default_factory=list, repr=False)
    unlanded: str | None = None  # the spans that bear on the selection and are not in the store, in words
    notes: list[str] = field(default_factory=list)  # they do not change the exit status
    waivers: list[WaiverUse] = field(default_factory=list)
    shared_starts: frozenset[str] | None = field(default=None, repr=False, compare=False)  # for short_id

    @property
    def summary(self) -> dict[str, int]:
        return {
            "pass": sum(tally.passed for tally in self.contracts),
            "fail": sum(tally.failed for tally in self.contracts),
            "unknown": sum(tally.unknown for tally in self.contracts),
            **({"waived": sum(tally.waived for tally in self.contracts)} if self.waivers else {}),
            "unmatched": self.unmatched,
        }

    @property
    def waiver_notes(self) -> list[str]:
        """A sentence for each waiver that has expired, or matches nothing."""
        return [f"{use.place}: {use.note}" for use in self.waivers if use.note]

    @property
    def unmatched_contracts(self) -> list[str]:
        return [tally.name for tally in self.contracts if tally.name != HEALTH and not tally.total]

    @property
    def reason(self) -> str | None:
        """Why too little could be judged, if so."""
        own = [tally for tally in self.contracts if tally.name != HEALTH]
        total, unknown = sum(tally.total for tally in own), sum(tally.unknown for tally in own)
        if self.unlanded:
            return self.unlanded
        if stopped := [tally.name for tally in own if tally.stopped]:
            return f"the SQL of {', '.join(stopped)} did not finish"
        if not self.runs:
            return "there is no run to check"
        if not self.contracts:
            return "there is no contract, and every health check is ignored"
        if not own:
            is_judged = self.contracts[0].total > self.contracts[0].unknown
            return None if is_judged else "no run has its requests or its calls recorded whole"
        if not total:
            return "no contract matched any run"
        if unknown == total:
            return "every contract verdict is unknown"
        if unknown / total > self.max_unknown:
            limit = f"more than --max-unknown {self.max_unknown:g} allows"
            return f"{unknown:,} of {total:,} contract verdicts are unknown, {limit}"
        return None

    @property
    def exit_status(self) -> Exit:
        if any(tally.errors for tally in self.contracts) and not self.unlanded:
            return Exit.VIOLATION
        return Exit.NOT_JUDGED if self.reason else Exit.PASSED

    @property
    def ok(self) -> bool:
        return self.exit_status == Exit.PASSED

    def __bool__(self) -> bool:
        """So that `assert toolcheck.check(...)` can fail."""
        return self.ok


def result_batches(connection: Connection, *, passes: bool = False) -> Iterator[str]:
    """The results as JSON objects with commas between, many at a time. The connection is busy until they are read."""
    rows = run(connection, query("check/results"), {"passes": passes})
    while batch := rows.fetchmany(_BATCH):
        yield ",".join([row[0] for row in batch])


def results(connection: Connection, passes: bool = False) -> Iterator[Result]:
    """Each pair of run and contract that did not pass; with `passes`, the rest too."""
    for batch in result_batches(connection, passes=passes):
        yield from msgspec.json.decode(f"[{batch}]", type=list[Result])


def summarise(connection: Connection, contracts: ContractSet, max_unknown: float = 0.5) -> Report:
    """The last judge() as counts for each contract, and its findings grouped by cause."""
    if not 0 <= max_unknown <= 1:
        raise ToolcheckError(f"--max-unknown is a share from 0 to 1, such as 0.5, not {max_unknown:g}")
    [(runs, unmatched)] = run(connection, query("check/coverage")).fetchall()
    tallies = [Tally(**row) for row in dicts(connection, query("check/tallies"))]
    causes, groups = {}, []
    for row in dicts(connection, query("check/groups"), {"most": MOST_GROUPS}):
        causes[row["verdict"]] = row.pop("of_verdict")
        groups.append(Group(**row))
    for group in aligned_groups(groups):
        contract = next(contract for contract in contracts.contracts if contract.name == group.contract)
        group.alignment = align_group(connection, contract, group)
    report = Report(runs, unmatched if contracts.contracts else 0, tallies, groups, causes, max_unknown)
    if groups:
        report.shared_starts = shared_starts(connection, [run_id for group in groups for run_id in group.examples])
    report.waivers = waiver_uses(connection, contracts)
    return report


def aligned_groups(groups: list[Group]) -> list[Group]:
    """The groups that a report shows with their steps aligned."""
    return [group for group in groups if group.verdict == "fail" and group.rules == ["sequence"]][:_ALIGNED_GROUPS]


def align_group(connection: Connection, contract: Contract, group: Group) -> Alignment | None:
    """The alignment of the group's first example, on the side that failed."""
    sides = [side for side in align(connection, contract, group.examples[0]) if side.distance]
    return sides[0 if group.side == "requests" else -1] if sides else None
