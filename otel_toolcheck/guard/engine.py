"""Judging the next call by every enforced contract, and counting it once it is let through."""

import dataclasses
import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from otel_toolcheck.guard.checks import Check, checks_of
from otel_toolcheck.guard.history import Situation, read_result
from otel_toolcheck.guard.windows import Charge
from otel_toolcheck.names import REFUSAL
from otel_toolcheck.rules.answers import Finding
from otel_toolcheck.rules.evaluation import regex
from otel_toolcheck.rules.language import Contract, ContractSet, When
from otel_toolcheck.rules.patterns import matches
from otel_toolcheck.rules.policies import Call
from otel_toolcheck.rules.table import CONTRACT_RULES
from otel_toolcheck.rules.values import UNKNOWN, all_of, equal, has_marks

Action = Literal["allow", "ask", "block"]
_STRICTNESS: list[Action] = ["allow", "ask", "block"]


class GuardFinding(Finding, frozen=True, kw_only=True):
    contract: str


class Decision(NamedTuple):
    action: Action
    message: str = ""  # for the model: what was refused, and what would make it acceptable
    findings: tuple[GuardFinding, ...] = ()


class Engine:
    def __init__(self, contracts: ContractSet, on_unknown: Action) -> None:
        self.on_unknown = on_unknown
        # Held from a decision until the call is counted, so that two calls cannot both slip under one limit.
        self.lock = threading.RLock()
        self.unenforced: list[tuple[str, str]] = []  # a contract, and the rule of it that cannot be settled in time
        self.checks: list[tuple[Contract, Check]] = []
        for contract in filter(lambda contract: action_of(contract) != "allow", contracts.contracts):
            for check in (check for rule in CONTRACT_RULES for check in checks_of(contract, rule.key)):
                if isinstance(check, str):
                    self.unenforced.append((contract.name, check))
                else:
                    self.checks.append((contract, check))
        self._checks_for = lru_cache(maxsize=4096)(self._find_checks)
        self.is_named = lru_cache(maxsize=4096)(self._is_named)

    def _find_checks(self, tool: str) -> list[tuple[Contract, Check]]:
        return [(contract, check) for contract, check in self.checks if Call(tool).is_of(check.tools)]

    def _is_named(self, tool: str) -> bool:
        """Whether a check may read the arguments or the result of an earlier call of this tool."""
        return any(Call(tool).is_of(check.reads) for _, check in self.checks)

    def judge(self, call: Call, now: Situation) -> Decision:
        """Hold `lock`."""
        findings: list[GuardFinding] = []
        action: Action = "allow"
        for contract, check in self._checks_for(call.tool):
            if (applies := _applies(contract.when, now)) is False:
                continue
            if answer := check.test(call, now.run if contract.scope == "run" else now.conversation, now):
                doubt = "" if applies else f", if the contract {contract.name} applies, which is not known"
                verdict = answer.verdict if applies else "unknown"
                message, cause = (answer.message or answer.cause) + doubt, answer.cause + doubt
                findings.append(
                    GuardFinding(check.rule, verdict, contract.severity, message, cause, contract=contract.name)
                )
                # What may be a breach is never treated more harshly than a breach.
                wanted = [action_of(contract)] if verdict == "fail" else [action_of(contract), self.on_unknown]
                action = max(action, min(wanted, key=_STRICTNESS.index), key=_STRICTNESS.index)
        return decision(action, call.tool, [finding.message for finding in findings], tuple(findings))

    def admit(self, call: Call, now: Situation) -> "Admission":
        """Count a call that is about to run. Hold `lock` from its decision until here."""
        charges = [
            check.window.charge(call, (now.service, now.pool), now.clock())
            for contract, check in self._checks_for(call.tool)
            if check.window and _applies(contract.when, now) is not False
        ]
        for history in (now.run, now.conversation):
            history.unfinished.append(call)
        return Admission(self, call, now, charges)


@dataclasses.dataclass
class Admission:
    """A call that was let through, until it ends."""

    engine: Engine
    call: Call
    now: Situation
    charges: list[Charge]

    def __post_init__(self) -> None:
        self._histories = [self.now.run, self.now.conversation]

    def finish(self, result: Any = UNKNOWN, *, failed: bool = False) -> None:
        """`result` is what the tool returned, as any Python value."""
        size = 0
        if result is not UNKNOWN and (self.charges or self.engine.is_named(self.call.tool)):
            try:
                result, reports_error, size = read_result(result)
            except Exception:  # anything that an application's own objects may raise
                result, reports_error = UNKNOWN, False
            failed = failed or reports_error
        finished = dataclasses.replace(self.call, result=result, failed=failed)
        kept = finished if self.engine.is_named(self.call.tool) else Call(self.call.tool, turn=self.call.turn)
        self._end(finished, kept, size + len(str(kept.args)))

    def cancel(self) -> None:
        """The call did not run after all."""
        self._end(None, None, 0)

    def leave_history(self) -> None:
        """Nobody will report this call's end. It goes on counting toward limits across runs."""
        self.charges = []
        self.cancel()

    def _end(self, finished: Call | None, kept: Call | None, size: int) -> None:
        with self.engine.lock:
            histories, self._histories = self._histories, []
            for history in histories:
                history.unfinished[:] = [other for other in history.unfinished if other is not self.call]
                if kept:
                    history.add(kept, size)
            for charge in self.charges if histories else ():
                charge.change(finished)


def decision(action: Action, tool: str, reasons: list[str], findings: tuple[GuardFinding, ...] = ()) -> Decision:
    if action == "allow":
        return Decision(action, "", findings)
    told = " ".join(reason if reason.endswith(".") else f"{reason}." for reason in dict.fromkeys(reasons))
    return Decision(action, f"{REFUSAL}: {tool} was not run. {told}", findings)


def action_of(contract: Contract) -> Action:
    enforce = contract.enforce or ("block" if contract.severity == "error" else "off")
    return "allow" if enforce == "off" else enforce


def _applies(when: When, now: Situation) -> bool | None:
    labels = ((when.service, now.service), (when.agent, now.agent), (when.intent, now.intent))
    answers = [None if label is UNKNOWN else label in wanted for wanted, label in labels if wanted]
    if when.model:
        answers.append(any(matches(name, now.model) for name in when.model) if isinstance(now.model, str) else None)
    if when.input:
        is_found = isinstance(now.question, str) and bool(regex(when.input).search(now.question))
        answers.append(is_found or (False if isinstance(now.question, str) and not has_marks(now.question) else None))
    for key, wanted in when.attributes.items():
        choices = [wanted, *wanted] if isinstance(wanted, list) else [wanted]
        if not isinstance(now.attributes, Mapping) or has_marks(now.attributes.get(key)):
            answers.append(None)
        elif key in now.attributes:
            answers.append(any(equal(choice, now.attributes[key], partial=False) for choice in choices))
        else:
            answers.append(False if now.attributes_whole else None)
    return all_of(answers)
