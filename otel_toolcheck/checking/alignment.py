"""One run's steps side by side with a contract's sequence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.rules.language import Contract
from otel_toolcheck.rules.matching import Kind, TooLargeError
from otel_toolcheck.rules.sequences import Matcher, ToolUse, describe
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import run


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
    alignments = []
    for side in ["requests"] * bool(has_requests) + ["calls"] * bool(has_calls):
        path = [ToolUse(**step["use"]) for step in steps or () if step["side"] == side]
        try:
            alignments.append(align_path(contract, path, side))
        except TooLargeError:
            continue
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
