"""One run's steps side by side with a contract's sequence."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.rules.language import Contract
from otel_toolcheck.rules.matching import Kind, TooLargeError
from otel_toolcheck.rules.sequences import Matcher, ToolUse, describe
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import run
from otel_toolcheck.store.runs import RunDetails


@dataclass(frozen=True)
class Row:
    """An ignored call, or a skipped step, is one that the contract allows to be extra, or missing."""

    kind: Kind
    expected: str | None
    actual: str | None
    step: int | None  # of the sequence, from 1

    @property
    def differs(self) -> bool:
        return self.kind in ("replaced", "missing", "extra")


@dataclass(frozen=True)
class Alignment:
    side: str  # requests or calls
    rows: list[Row]
    distance: int


def align(connection: Connection, contract: Contract, run_id: str) -> list[Alignment]:
    """An alignment for each recorded side of a run (requests, calls), whether or not the run is complete."""
    if contract.sequence is None:
        return []
    parameters = {"run_id": run_id, "conversation": contract.scope == "conversation"}
    [(has_requests, has_calls, steps)] = run(connection, query("check/steps"), parameters).fetchall()
    sides = ["requests"] * bool(has_requests) + ["calls"] * bool(has_calls)
    paths = {side: [ToolUse(**step["use"]) for step in steps or () if step["side"] == side] for side in sides}
    return _align_sides(contract, paths)


def align_details(contract: Contract, details: RunDetails) -> list[Alignment]:
    """As align, for a contract on single runs and a run that has been read."""
    if contract.sequence is None:
        return []
    requests = [row for row in details.requests if row["outcome"] != "paused" and row["refusal"] != "unrequested"]
    sides = {"requests": requests, "calls": details.calls}
    recorded = [
        side for side, names in (("requests", "requested"), ("calls", "executed")) if details.run[names] is not None
    ]
    paths = {
        side: [ToolUse(row["name"], row["turn"] or None, row["args"], row["args_state"]) for row in sides[side]]
        for side in recorded
    }
    return _align_sides(contract, paths)


def _align_sides(contract: Contract, paths: Mapping[str, Sequence[ToolUse]]) -> list[Alignment]:
    alignments = []
    for side, path in paths.items():
        with contextlib.suppress(TooLargeError):
            alignments.append(align_path(contract, path, side))
    return alignments


def align_path(contract: Contract, path: Sequence[ToolUse], side: str) -> Alignment:
    matcher = Matcher(contract)
    result = matcher.compare(path, math.inf, "whole")
    rows = [
        Row(
            kind,
            None if slot is None else _expected(matcher, slot),
            None if call is None else matcher.describe_use(path[call]),
            None if slot is None else matcher.slots[slot][0] + 1,
        )
        for kind, slot, call in result.edits
    ]
    return Alignment(side, rows, int(result.distance))


def _expected(matcher: Matcher, slot: int) -> str:
    step, member = matcher.slots[slot]
    return describe(member) + (" (in one turn)" if len(matcher.steps[step].members) > 1 else "")
