"""What an evaluation found, as `--out` stores it, and the gate that decides on it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from otel_toolcheck.errors import Exit
from otel_toolcheck.testing.documents import read_versioned
from otel_toolcheck.text import count

VERSION = 1
_ROUNDING = 1e-9

Verdict = Literal["pass", "fail", "unknown", "waived"]


class Finding(msgspec.Struct, frozen=True):
    contract: str
    rule: str
    verdict: str
    severity: str
    message: str
    turn: int | None = None  # from 1, in a scenario with turns

    @property
    def label(self) -> str:
        return "WARN" if self.verdict == "fail" and self.severity == "warning" else self.verdict.upper()

    @property
    def place(self) -> str:
        turn = f", turn {self.turn}" if self.turn and self.contract != f"turn {self.turn}" else ""
        return f"{self.contract} ({self.rule}){turn}"


class Criterion(msgspec.Struct):
    """Its score lies between `score` and `best_score`, which differ where something is unknown."""

    name: str
    weight: float
    score: float
    best_score: float
    model_judged: bool = False
    reason: str | None = None


class Attempt(msgspec.Struct, kw_only=True):
    verdict: Verdict
    score: float
    best_score: float
    seconds: float
    answers: list[str | None]
    run_ids: list[str]
    findings: list[Finding]
    criteria: list[Criterion]
    output: str | None  # the end of what the command printed, if it crashed or made no run


class ScenarioResult(msgspec.Struct):
    name: str
    place: str
    weight: float
    verdict: Verdict
    passed: int
    score: float
    attempts: list[Attempt]

    def findings(self) -> dict[Finding, int]:
        """Each distinct finding, with the number of attempts that had it."""
        counts: dict[Finding, int] = {}
        for attempt in self.attempts:
            for finding in dict.fromkeys(attempt.findings):
                counts[finding] = counts.get(finding, 0) + 1
        return counts

    @property
    def output(self) -> str | None:
        return next((attempt.output for attempt in self.attempts if attempt.output), None)


class Changes(msgspec.Struct):
    """Against an earlier result, by the scenarios' names."""

    pass_rate: float
    score: float
    newly_failing: list[str]
    newly_unknown: list[str]
    newly_passing: list[str]
    added: list[str]
    removed: list[str]

    def lists(self) -> dict[str, list[str]]:
        keys = ("newly_failing", "newly_unknown", "newly_passing", "added", "removed")
        return {key.replace("_", " ").capitalize(): names for key in keys if (names := getattr(self, key))}


class Evaluation(msgspec.Struct, kw_only=True):
    version: int
    verdict: Verdict
    reasons: list[str]
    summary: dict[str, int]  # of attempts
    pass_rate: float
    score: float
    judge: str | None  # the model behind the model-judged criteria
    notes: list[str]
    changes: Changes | None
    scenarios: list[ScenarioResult]

    @property
    def exit_status(self) -> Exit:
        return {"pass": Exit.PASSED, "fail": Exit.VIOLATION, "unknown": Exit.NOT_JUDGED}[self.verdict]

    @property
    def headline(self) -> str:
        word = {"pass": "Passed", "fail": "Failed", "unknown": "Not judged"}[self.verdict]
        total = sum(self.summary.values())
        passed = (
            f"{self.summary['pass']:,} of {count(total, 'scenario' if total == len(self.scenarios) else 'attempt')}"
        )
        unknown = f", {self.summary['unknown']:,} unknown" if self.summary["unknown"] else ""
        waived = f", {self.summary['waived']:,} waived" if "waived" in self.summary else ""
        judged = ", partly model-judged" if self.judge else ""
        return f"{word}: {passed} passed{unknown}{waived}; score {self.score:.2f}{judged}"


class Gate(msgspec.Struct):
    min_pass_rate: float | None
    min_score: float | None
    contracts_idle: bool = False  # contracts were given, and none matched a run


def read_evaluation(path: Path) -> Evaluation:
    return read_versioned(path, Evaluation, VERSION, "the result of toolcheck eval")


def worst(verdicts: Sequence[str]) -> Verdict:
    ranked: tuple[Verdict, ...] = ("fail", "unknown", "waived")
    return next((verdict for verdict in ranked if verdict in verdicts), "pass")


def mean(pairs: Sequence[tuple[float, float]]) -> float:
    """The weighted mean of (value, weight) pairs."""
    return sum(value * weight for value, weight in pairs) / sum(weight for _, weight in pairs)


def scenario_result(name: str, place: str, weight: float, attempts: list[Attempt]) -> ScenarioResult:
    verdicts = [attempt.verdict for attempt in attempts]
    score = mean([(attempt.score, 1) for attempt in attempts])
    return ScenarioResult(name, place, weight, worst(verdicts), verdicts.count("pass"), score, attempts)


def decide(
    scenarios: list[ScenarioResult], gate: Gate, earlier: Evaluation | None, judge: str | None, notes: list[str]
) -> Evaluation:
    """The scenarios' results with the gate's verdict.

    A threshold is met if it holds when every unknown counts as a failure, and missed if it fails when every unknown
    counts as a pass. A waived attempt is no part of the pass rate, but counts toward its threshold.
    """
    attempts = [(attempt, scenario.weight) for scenario in scenarios for attempt in scenario.attempts]
    summary = {key: sum(attempt.verdict == key for attempt, _ in attempts) for key in ("pass", "fail", "unknown")}
    if waived := sum(attempt.verdict == "waived" for attempt, _ in attempts):
        summary["waived"] = waived
    pass_rate, best_rate = summary["pass"] / len(attempts), 1 - summary["fail"] / len(attempts)
    score = mean([(attempt.score, weight) for attempt, weight in attempts])
    best_score = mean([(attempt.best_score, weight) for attempt, weight in attempts])
    min_pass_rate = 1.0 if gate.min_pass_rate is None and gate.min_score is None else gate.min_pass_rate
    reasons: list[tuple[Verdict, str]] = []
    for what, least, best, wanted in (
        ("pass rate", pass_rate + waived / len(attempts), best_rate, min_pass_rate),
        ("score", score, best_score, gate.min_score),
    ):
        if wanted is not None and best < wanted - _ROUNDING:
            reasons.append(("fail", f"the {what} is {least:.4g}, below {wanted:g}"))
        elif wanted is not None and least < wanted - _ROUNDING:
            reasons.append(
                ("unknown", f"unknowns leave the {what} between {least:.4g} and {best:.4g}; it needs {wanted:g}")
            )
    barred = [each for each in scenarios if any((f.rule, f.label) == ("forbidden", "FAIL") for f in each.findings())]
    if barred:
        reasons.append(
            ("fail", f"a forbidden tool in {count(len(barred), 'scenario')} fails the gate whatever the score")
        )
    if gate.contracts_idle:
        reasons.append(("unknown", "no contract matched any run"))
    if not reasons and summary["unknown"] == len(attempts) and not score:
        reasons.append(("unknown", "every verdict is unknown"))
    return Evaluation(
        version=VERSION,
        verdict=worst([verdict for verdict, _ in reasons]),
        reasons=[reason for _, reason in reasons],
        summary=summary,
        pass_rate=pass_rate,
        score=score,
        judge=judge,
        notes=notes,
        changes=_changes(earlier, scenarios) if earlier else None,
        scenarios=scenarios,
    )


def restricted(earlier: Evaluation, wanted: Callable[[str], bool]) -> Evaluation | None:
    """As if it had run only the scenarios whose names are wanted. None if it has none."""
    scenarios = [each for each in earlier.scenarios if wanted(each.name)]
    return decide(scenarios, Gate(None, None), None, earlier.judge, []) if scenarios else None


def _changes(earlier: Evaluation, scenarios: list[ScenarioResult]) -> Changes:
    before, now = ({each.name: each.verdict for each in group} for group in (earlier.scenarios, scenarios))

    def newly(verdict: Verdict) -> list[str]:
        return [name for name in now if now[name] == verdict and before.get(name, "pass") != verdict]

    added, removed = [name for name in now if name not in before], [name for name in before if name not in now]
    return Changes(earlier.pass_rate, earlier.score, newly("fail"), newly("unknown"), newly("pass"), added, removed)
