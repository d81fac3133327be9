"""Every attempt at every scenario, a few at a time."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from otel_toolcheck.checking.waiving import WaiverUse, combined
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.rules.documents import suggest
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.testing.evaluation.agent import Agent, Reply
from otel_toolcheck.testing.evaluation.checks import CheckResult, check_attempt
from otel_toolcheck.testing.evaluation.model_judge import DEFAULT_PATH, Grade, ModelJudge
from otel_toolcheck.testing.evaluation.results import (
    Attempt,
    Criterion,
    Finding,
    ScenarioResult,
    mean,
    scenario_result,
    worst,
)
from otel_toolcheck.testing.evaluation.scenarios import Scenario
from otel_toolcheck.testing.scratch import ScratchStore
from otel_toolcheck.text import count

_CRITERIA = ("constraints", "outcome", "path")
_MODEL_JUDGED = "model-judged"
_LEAST_PASSING_GRADE = 0.5


def read_weights(written: Sequence[str], *, judged: bool) -> dict[str, float]:
    weights = dict.fromkeys(_CRITERIA, 1.0)
    for item in written:
        name, _, number = item.partition("=")
        if name not in weights:
            raise ToolcheckError(f"--weight: {name!r} is none of {', '.join(_CRITERIA)}{suggest(name, _CRITERIA)}")
        if name != "constraints" and not judged:
            raise ToolcheckError(f"--weight: a model scores the {name}; name one with --judge")
        try:
            weights[name] = float(number)
        except ValueError:
            weights[name] = -1
        if not 0 <= weights[name] <= 10**6 or not weights["constraints"]:
            raise ToolcheckError(f"--weight: write {item!r} like {name}=2; only outcome and path may be 0")
    return weights


@dataclass
class Runner:
    agent: Agent
    contracts: ContractSet
    judge: ModelJudge | None
    weights: dict[str, float]
    db: Path | None  # where to keep the spans
    _store: ScratchStore = field(default_factory=ScratchStore)
    _store_lock: threading.Lock = field(default_factory=threading.Lock)
    _applied: set[str] = field(default_factory=set)
    _waivers: list[list[WaiverUse]] = field(default_factory=list)  # of each check

    def run(
        self, scenarios: Sequence[Scenario], repeat: int, jobs: int, done: Callable[[Scenario, Attempt], None]
    ) -> list[ScenarioResult]:
        pool = ThreadPoolExecutor(jobs)
        try:
            futures = [[pool.submit(self._attempt, scenario) for _ in range(repeat)] for scenario in scenarios]
            owners = {future: scenario for scenario, own in zip(scenarios, futures, strict=True) for future in own}
            for future in as_completed(owners):
                done(owners[future], future.result())
        finally:
            self.agent.stopping.set()
            pool.shutdown(cancel_futures=True)
            self._store.close()
        return [
            scenario_result(scenario.name, scenario.place, scenario.weight, [future.result() for future in own])
            for scenario, own in zip(scenarios, futures, strict=True)
        ]

    @property
    def contracts_idle(self) -> bool:
        names = {each.name for each in self.contracts.contracts}
        return bool(names) and names.isdisjoint(self._applied)

    def notes(self, scenarios: Sequence[Scenario]) -> list[str]:
        """What went unchecked."""
        notes = []
        if unmatched := [each.name for each in self.contracts.contracts if each.name not in self._applied]:
            notes.append(f"{count(len(unmatched), 'contract')} matched no run: {', '.join(unmatched)}")
        if not self.judge and (stated := sum(bool(turn.outcome) for each in scenarios for turn in each.turns)):
            notes.append(f"{count(stated, 'stated outcome')} went unchecked: only a model can score them (--judge)")
        # A scenario's constraints are checked apart from the files, so a hint from one check could mislead.
        uses = [replace(use, hint=None) for use in map(combined, *self._waivers)] if self._waivers else []
        return notes + [f"{use.place}: {use.note}" for use in uses if use.note]

    def _attempt(self, scenario: Scenario) -> Attempt:
        start = time.monotonic()
        replies = list(self._converse(scenario))
        seconds = round(time.monotonic() - start, 3)
        with self._store_lock:
            checked = check_attempt(self._store, scenario, replies, self.contracts)
            self._applied |= checked.applied
            self._waivers += checked.waivers
        findings, last = checked.findings, replies[-1]
        if last.fault:
            # After a crash, keep the findings about what happened, and drop those about what did not.
            findings = [each for each in findings if (each.rule, each.verdict) == ("forbidden", "fail")]
            turn = len(replies) if scenario.has_history else None
            findings.insert(0, Finding("command", "crash", "fail", "error", last.fault, turn))
            criteria = [Criterion("constraints", self.weights["constraints"], 0, 0)]
        else:
            verdicts = list(checked.rules.values()) or ["pass"]
            least, best = (
                (verdicts.count("pass") + verdicts.count("waived")) / len(verdicts),
                1 - verdicts.count("fail") / len(verdicts),
            )
            criteria = [Criterion("constraints", self.weights["constraints"], least, best)]
            if self.judge and any(checked.runs) and not self.agent.stopping.is_set():
                criteria += self._grades(self.judge, scenario, replies, checked)
        return Attempt(
            verdict=worst([finding.verdict for finding in findings if finding.severity == "error"]),
            score=mean([(each.score, each.weight) for each in criteria]),
            best_score=mean([(each.best_score, each.weight) for each in criteria]),
            seconds=seconds,
            answers=[reply.answer for reply in replies],
            run_ids=[run.run_id for runs in checked.runs for run in runs],
            findings=findings,
            criteria=criteria,
            output=last.output or None if last.fault or not any(checked.runs) else None,
        )

    def _converse(self, scenario: Scenario) -> Iterator[Reply]:
        """The command runs once for each turn, and is given the turns before it."""
        history: list[dict[str, str]] = []
        labels = {"TOOLCHECK_INTENT": scenario.intent, "TOOLCHECK_CONVERSATION_ID": f"eval-{secrets.token_hex(8)}"}
        for index, turn in enumerate(scenario.turns):
            payload = turn.payload | ({"history": history, "turn_index": index} if scenario.has_history else {})
            reply = self.agent.ask(payload, labels | {"TOOLCHECK_INPUT": turn.question})
            if self.db:
                Inbox(self.db).add(reply.spans, reply.logs)
            yield reply
            if reply.fault:
                return
            history.append({"role": "user", "content": turn.question})
            if reply.answer:
                history.append({"role": "assistant", "content": reply.answer})

    def _grades(
        self, judge: ModelJudge, scenario: Scenario, replies: list[Reply], checked: CheckResult
    ) -> list[Criterion]:
        """Adds to `checked` a finding for each grade that is low or missing."""
        dialogue = [
            {"user": turn.question, "agent": reply.answer} for turn, reply in zip(scenario.turns, replies, strict=True)
        ]
        grades: dict[str, list[tuple[int | None, Grade]]] = {"outcome": [], "path": []}
        for number, turn in enumerate(scenario.turns, 1):
            if turn.outcome and self.weights["outcome"]:
                grade = Grade(None, "the command gave no answer to judge")
                if replies[number - 1].answer is not None:
                    grade = judge.grade(f"The agent's last answer has this outcome: {turn.outcome}", dialogue[:number])
                grades["outcome"].append((number if scenario.has_history else None, grade))
        if self.weights["path"]:
            work = _path(dialogue, checked)
            missing = Grade(None, "the path was not recorded whole")
            grades["path"].append((None, judge.grade(scenario.path or DEFAULT_PATH, work) if work else missing))
        criteria = []
        for name, given in grades.items():
            for place, (score, reason) in given:
                if score is None:
                    checked.findings.append(Finding(_MODEL_JUDGED, name, "unknown", "error", reason, place))
                elif score < _LEAST_PASSING_GRADE:
                    checked.findings.append(
                        Finding(_MODEL_JUDGED, name, "fail", "error", f"{score:g}: {reason}", place)
                    )
            if given:
                least, best = (mean([(end if o.score is None else o.score, 1) for _, o in given]) for end in (0, 1))
                reason = " ".join(grade.reason for _, grade in given)
                criteria.append(Criterion(name, self.weights[name], least, best, model_judged=True, reason=reason))
        return criteria


def _path(dialogue: list[dict[str, str | None]], checked: CheckResult) -> list[dict[str, Any]] | None:
    if any(
        run.incomplete_reason or (run.calls is None and run.requests is None) for own in checked.runs for run in own
    ):
        return None
    steps = [[step for run in own for step in run.calls or run.requests or ()] for own in checked.runs]
    return [said | {"tool_calls": msgspec.to_builtins(own)} for said, own in zip(dialogue, steps, strict=True)]
