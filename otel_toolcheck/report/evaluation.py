"""An evaluation for a terminal."""

from collections.abc import Iterator

from rich.text import Text

from otel_toolcheck.terminal import console, plain
from otel_toolcheck.testing.evaluation.results import Evaluation, ScenarioResult

_STYLES = {"PASS": "green", "FAIL": "bold red", "UNKNOWN": "bold cyan", "WARN": "yellow"}
_OUTPUT_LINES = 20


def print_evaluation(evaluation: Evaluation) -> None:
    console().print(Text("\n").join(_lines(evaluation)), soft_wrap=True)


def times(number: int, scenario: ScenarioResult) -> str:
    return f" (in {number} of {len(scenario.attempts)} attempts)" if len(scenario.attempts) > 1 else ""


def output_lines(scenario: ScenarioResult) -> list[str]:
    """The end of each stream."""
    lines = []
    for stream in (scenario.output or "").replace("\nstderr:\n", "\n\0stderr:\n").split("\n\0"):
        title, *rest = stream.split("\n")
        lines += [title, *(["…"] if len(rest) > _OUTPUT_LINES else []), *rest[-_OUTPUT_LINES:]] if title else []
    return lines


def _lines(evaluation: Evaluation) -> Iterator[Text]:
    for scenario in evaluation.scenarios:
        label = scenario.verdict.upper()
        tally = f" {scenario.passed}/{len(scenario.attempts)}" if len(scenario.attempts) > 1 else ""
        yield Text.assemble((f"{label:7}", _STYLES[label]), f"{tally} {scenario.score:.2f}  ", plain(scenario.name))
        for finding, number in scenario.findings().items():
            text = plain(f" {finding.place}: {finding.message}{times(number, scenario)}")
            yield Text.assemble("    ", (finding.label, _STYLES[finding.label]), text)
        yield from (plain(f"    | {line}", "dim") for line in output_lines(scenario))
    yield Text()
    if changes := evaluation.changes:
        yield Text(f"Before: pass rate {changes.pass_rate:.0%}, score {changes.score:.2f}.")
        for title, names in changes.lists().items():
            yield Text(f"{title}:", "bold")
            yield from (plain(f"    {name}") for name in names)
        if not changes.newly_failing:
            yield Text("Nothing newly fails.")
    yield from (plain(f"{note}.", "yellow") for note in evaluation.notes)
    if evaluation.judge:
        yield plain(f"Outcomes and paths are model-judged, by {evaluation.judge}.", "dim")
    yield from (Text(f"Gate: {reason}.") for reason in evaluation.reasons)
    yield Text(f"{evaluation.headline}.", _STYLES[evaluation.verdict.upper()])
