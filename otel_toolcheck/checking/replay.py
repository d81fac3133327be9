"""The guard's own engine over stored runs: what it would have refused, and what the recording cannot tell."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, NamedTuple

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.checking.windows import longest_window
from otel_toolcheck.errors import Exit
from otel_toolcheck.guard.engine import Decision, Engine, action_of
from otel_toolcheck.guard.history import History, Situation
from otel_toolcheck.masking import mask_text
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.rules.values import UNKNOWN
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts
from otel_toolcheck.store.selection import SELECTED, Selection

Row = dict[str, Any]


class Replayed(NamedTuple):
    """A decision on one stored call. What is unknown is in its findings, and does not count toward its action."""

    run_id: str
    step: int
    tool: str
    decision: Decision


class Cause(msgspec.Struct):
    contract: str
    rule: str
    action: str  # block, ask, or unknown where the recording does not tell
    cause: str
    run_id: str  # the first call with this cause
    step: int
    message: str
    calls: int = 0
    runs: int = 0


class Unenforced(msgspec.Struct):
    contract: str
    rule: str


class Replay(msgspec.Struct):
    """Each call is counted once: as blocked, else asked about, else unknown, else allowed."""

    runs: int = 0
    partial_runs: int = 0  # not all of their calls are recorded
    interrupted_runs: int = 0
    calls: int = 0
    blocked: int = 0
    asked: int = 0
    unknown: int = 0
    enforced_rules: int = 0
    unlanded: str | None = None  # about spans of the selection that are not in the store
    causes: list[Cause] = []
    unenforced: list[Unenforced] = []

    def exit_status(self, max_unknown: float) -> Exit:
        if self.blocked or self.asked:
            return Exit.VIOLATION
        too_little = self.unknown > max_unknown * self.calls or self.partial_runs > max_unknown * self.runs
        return (
            Exit.NOT_JUDGED if too_little or self.unlanded or not (self.calls and self.enforced_rules) else Exit.PASSED
        )


@dataclass
class _Conversation:
    history: History = field(default_factory=History)
    said: list[str | None] = field(default_factory=list)
    runs: int = 0


class _Run(NamedTuple):
    row: Row
    labels: Situation
    said_before: list[str | None]  # in the conversation's earlier runs
    is_first: bool


class Replayer:
    """Decides as `mode="observe"` does: every call did run, so each counts toward what follows."""

    def __init__(self, contracts: ContractSet) -> None:
        self._contracts, self._engine = contracts, Engine(contracts, "allow")
        self._report = Replay(enforced_rules=len(self._engine.checks))

    def decisions(self, connection: Connection, selection: Selection) -> Iterator[Replayed]:
        """In the order of time. The connection must run nothing else until they are read."""
        runs: dict[str, _Run] = {}
        conversations: dict[str, _Conversation] = {}
        window = longest_window(self._contracts)
        given = selection.parameters() | {"lookback": window and min(window, timedelta(days=36_500))}
        for row in dicts(connection, query("check/replay").replace("{selected}", SELECTED), given):
            if row["kind"] == "run":
                runs[row["run_id"]] = _begin(row, conversations.setdefault(row["conversation"], _Conversation()))
                self._report.runs += row["is_judged"]
                self._report.partial_runs += row["is_judged"] and not row["is_whole"]
            elif decision := self._decide(row, runs[row["run_id"]]):
                yield Replayed(row["run_id"], row["step"], row["name"], decision)
            if row["ends_run"]:
                del runs[row["run_id"]]
            if row["ends_conversation"]:
                del conversations[row["conversation"]]

    def report(self, connection: Connection, selection: Selection) -> Replay:
        report, interrupted = self._report, set()
        actions = {contract.name: action_of(contract) for contract in self._contracts.contracts}
        causes: dict[tuple[str, str, str, str], tuple[Cause, set[str]]] = {}
        for run_id, step, _, (action, _, findings) in self.decisions(connection, selection):
            report.calls += 1
            report.blocked += action == "block"
            report.asked += action == "ask"
            report.unknown += action == "allow" and bool(findings)
            if action != "allow":
                interrupted.add(run_id)
            for finding in {(each.contract, each.rule, each.cause): each for each in findings}.values():
                outcome = actions[finding.contract] if finding.verdict == "fail" else "unknown"
                if (key := (finding.contract, finding.rule, outcome, mask_text(finding.cause))) not in causes:
                    causes[key] = Cause(*key, run_id, step, mask_text(finding.message)), set()
                cause, run_ids = causes[key]
                run_ids.add(run_id)
                cause.calls, cause.runs = cause.calls + 1, len(run_ids)
        report.interrupted_runs = len(interrupted)
        found = [cause for cause, _ in causes.values()]
        report.causes = sorted(found, key=lambda cause: (cause.action, cause.contract, -cause.calls))
        report.unenforced = [Unenforced(*pair) for pair in self._engine.unenforced]
        return report

    def _decide(self, row: Row, run: _Run) -> Decision | None:
        """None for what is only history."""
        said = [each for each in run.row["said"] or () if each["turn"] <= row["turn"]]
        lost: list[str | None] = [] if run.row["complete"] else [None]
        now = replace(
            run.labels,
            said=[each["text"] for each in said] + lost,
            said_in_conversation=run.said_before + _new_texts(said, run.is_first) + lost,
            # Numbered on through the conversation.
            turn=None if row["by_code"] else (run.labels.turn or 0) + row["turn"],
            clock=lambda: row["seconds"],
        )
        call = now.call(row["name"], _value(row["args"] if row["args_state"] != "invalid" else None), row["agent"])
        if row["kind"] == "refusal":
            for history in (now.run, now.conversation):
                history.add_said_refused(call)
            return None
        decision = self._engine.judge(call, now) if run.row["is_judged"] else None
        self._engine.admit(call, now).finish(_value(row["result"]), failed=row["failed"])
        return decision


def _begin(row: Row, conversation: _Conversation) -> _Run:
    lacking = None if row["labels_whole"] else UNKNOWN
    conversation.history.is_partial |= not row["is_whole"] or (row["earlier_turns"] or 0) > conversation.runs
    labels = Situation(
        History(is_partial=not row["is_whole"]),
        conversation.history,
        question=row["input"] or UNKNOWN,
        turn=conversation.runs << 32,
        service=row["service"] or lacking,
        agent=row["agent"] or lacking,
        intent=row["intent"] or lacking,
        model=row["model"] or UNKNOWN,
        attributes=_value(row["attributes"]),
        attributes_whole=row["labels_whole"],
        pool=row["run_id"] if row["untimed"] else None,
    )
    run = _Run(row, labels, conversation.said, conversation.runs == 0)
    conversation.said = conversation.said + _new_texts(row["said"] or [], run.is_first)
    conversation.runs += 1
    return run


def _new_texts(said: list[Row], is_first_run: bool) -> list[str | None]:
    return [each["text"] for each in said if is_first_run or not each["replayed"]]


def _value(stored: str | None) -> Any:
    return UNKNOWN if stored is None else msgspec.json.decode(stored)
