"""One run's steps side by side with a contract's sequence."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.names import CUT
from otel_toolcheck.rules.language import Contract
from otel_toolcheck.rules.matching import Kind, TooLargeError
from otel_toolcheck.rules.sequences import Matcher, Seen, argument_keys, describe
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
    """One for each recorded side. What is recorded is taken as it stands, whether or not the run is complete."""
    if contract.sequence is None:
        return []
    parameters = {"run_id": run_id, "conversation": contract.scope == "conversation"}
    [(has_requests, has_calls, steps)] = run(connection, query("check/steps"), parameters).fetchall()
    keys, alignments = argument_keys(contract), []
    turns: dict[tuple[int, int], int] = {}
    for side in ["requests"] * bool(has_requests) + ["calls"] * bool(has_calls):
        path = [_seen(step, keys, turns) for step in steps or () if step["side"] == side]
        try:
            alignments.append(align_path(contract, path, side))
        except TooLargeError:
            continue
    return alignments


def align_path(contract: Contract, path: Sequence[Seen], side: str) -> Alignment:
    matcher = Matcher(contract)
    outcome = matcher.compare(path, math.inf, "whole")
    rows = [
        Row(
            kind,
            None if slot is None else _expected(matcher, slot),
            None if call is None else matcher.describe_seen(path[call]),
            None if slot is None else matcher.slots[slot][0] + 1,
        )
        for kind, slot, call in outcome.edits
    ]
    return Alignment(side, rows, int(outcome.distance))


def _expected(matcher: Matcher, slot: int) -> str:
    step, member = matcher.slots[slot]
    return describe(member) + (" (in one turn)" if len(matcher.steps[step].members) > 1 else "")


def _seen(step: dict[str, Any], keys: list[str], turns: dict[tuple[int, int], int]) -> Seen:
    turn = turns.setdefault((step["position"], step["turn"]), len(turns) + 1) if step["turn"] else None
    args = json.loads(step["args"]) if keys and step["args"] else {}
    is_cut = step["state"] == "partial" and (not isinstance(args, dict) or CUT in args)
    texts = tuple(json.dumps(args[key]) if isinstance(args, dict) and key in args else None for key in keys)
    return Seen(step["name"], turn, texts, "cut" if is_cut else step["state"])
