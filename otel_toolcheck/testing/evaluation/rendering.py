"""An evaluation for the terminal, as Markdown and as JUnit XML."""

from collections.abc import Iterator

from rich.text import Text

from otel_toolcheck.report import junit, markdown
from otel_toolcheck.report.junit import Case
from otel_toolcheck.report.markdown import cell, code, code_block
from otel_toolcheck.terminal import console, plain
from otel_toolcheck.testing.evaluation.results import Evaluation, ScenarioResult
from otel_toolcheck.text import count

_STYLES = {"PASS": "green", "FAIL": "bold red", "UNKNOWN": "bold cyan", "WARN": "yellow", "WAIVED": "magenta"}
_OUTPUT_LINES = 20
_MOST_FINDINGS = 10


def print_evaluation(evaluation: Evaluation) -> None:
    console().print(Text("\n").join(_lines(evaluation)), soft_wrap=True)


def _in_attempts(number: int, scenario: ScenarioResult) -> str:
    return f" (in {number} of {len(scenario.attempts)} attempts)" if len(scenario.attempts) > 1 else ""


def _output_lines(scenario: ScenarioResult) -> list[str]:
    """The last lines that the command wrote to stdout and to stderr."""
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
            text = plain(f" {finding.place}: {finding.message}{_in_attempts(number, scenario)}")
            yield Text.assemble("    ", (finding.label, _STYLES[finding.label]), text)
        yield from (plain(f"    | {line}", "dim") for line in _output_lines(scenario))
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


def evaluation_markdown(evaluation: Evaluation) -> str:
    return markdown.document(_markdown_blocks(evaluation))


def _markdown_blocks(evaluation: Evaluation) -> Iterator[str]:
    word, _, figures = evaluation.headline.partition(": ")
    yield f"### toolcheck eval: {word}"
    yield f"{figures}."
    if evaluation.reasons:
        yield "\n".join(f"- Gate: {reason}." for reason in evaluation.reasons)
    if changes := evaluation.changes:
        nothing = "" if changes.newly_failing else " Nothing newly fails."
        yield f"Before: pass rate {changes.pass_rate:.0%}, score {changes.score:.2f}.{nothing}"
        for title, names in changes.lists().items():
            rest = f" and {len(names) - _MOST_FINDINGS:,} more" if names[_MOST_FINDINGS:] else ""
            yield f"**{title}:** {', '.join(map(code, names[:_MOST_FINDINGS]))}{rest}"
    scenarios = sorted(evaluation.scenarios, key=lambda each: ("fail", "unknown", "waived", "pass").index(each.verdict))
    rows = [[cell(s.name), s.verdict, f"{s.passed}/{len(s.attempts)}", f"{s.score:.2f}"] for s in scenarios]
    yield from markdown.table(["Scenario", "Verdict", "Passed", "Score"], rows, "scenario")
    if evaluation.judge:
        yield f"Outcomes and paths are model-judged, by {code(evaluation.judge)}."
    yield from (f"Note: {code(note)}" for note in evaluation.notes)
    yield from (_scenario_markdown(scenario) for scenario in scenarios if scenario.findings())


def _scenario_markdown(scenario: ScenarioResult) -> str:
    findings = list(scenario.findings().items())
    lines = [f"#### {code(scenario.name)}", ""]
    for finding, number in findings[:_MOST_FINDINGS]:
        lines.append(
            f"- **{finding.label}** {code(finding.place)}: {code(finding.message)}{_in_attempts(number, scenario)}"
        )
    if rest := findings[_MOST_FINDINGS:]:
        lines.append(f"- … and {count(len(rest), 'more finding')}")
    if scenario.output:
        lines += ["", code_block(_output_lines(scenario))]
    return "\n".join(lines)


def evaluation_junit(evaluation: Evaluation) -> str:
    outcome = {"pass": None, "fail": "failure", "unknown": "error"}[evaluation.verdict]
    gate = Case("the gate", outcome, evaluation.headline, [evaluation.headline, *evaluation.reasons, *evaluation.notes])
    return junit.document("toolcheck eval", [*map(_scenario_case, evaluation.scenarios), gate])


def _scenario_case(scenario: ScenarioResult) -> Case:
    findings = scenario.findings()
    lines = [
        f"{each.label} {each.place}: {each.message}{_in_attempts(number, scenario)}"
        for each, number in findings.items()
    ]
    message = next((each.message for each in findings if each.label == scenario.verdict.upper()), "")
    lines += scenario.output.split("\n") if scenario.output else []
    outcome = {"pass": None, "fail": "failure", "unknown": "skipped", "waived": "skipped"}[scenario.verdict]
    return Case(scenario.name, outcome, message, lines, sum(attempt.seconds for attempt in scenario.attempts))
