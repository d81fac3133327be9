"""Markdown for a pull request. Whatever came from a span, a scenario or a contract stands in code, as text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from otel_toolcheck.errors import Exit
from otel_toolcheck.report.evaluation import output_lines, times
from otel_toolcheck.report.verdicts import aligned_lines
from otel_toolcheck.text import count, printable, shorten

if TYPE_CHECKING:
    from otel_toolcheck.checking.results import Group, Report
    from otel_toolcheck.testing.evaluation.results import Evaluation, ScenarioResult

# GitHub takes a comment of 65,536 characters.
_MOST_BYTES = 60_000
_MOST_ROWS = 50
_MOST_FINDINGS = 10
_WIDTH = 300


def _inert(text: str) -> str:
    """Code notifies nobody, but bots read a comment's source for their own names: a word joiner hides those too."""
    return shorten(printable(text), _WIDTH).replace("@", "@\u2060")


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = _inert(text)
    fence, gap = _fence(text, 1), " " if "`" in text or not text else ""
    return f"{fence}{gap}{text}{gap}{fence}"


def _cell(text: str) -> str:
    """A bar ends a cell even inside code, and renderers disagree on the backslashes before one."""
    return _code(shorten(text, 80).replace("|", "¦"))


def _block(lines: Iterable[str]) -> str:
    text = "\n".join(map(_inert, lines))
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"


def _table(head: Sequence[str], rows: Sequence[Sequence[str]], noun: str) -> Iterator[str]:
    ruler = ["---", *["---:"] * (len(head) - 1)]
    yield "\n".join(f"| {' | '.join(row)} |" for row in [head, ruler, *rows[:_MOST_ROWS]])
    if rest := rows[_MOST_ROWS:]:
        yield f"… and {count(len(rest), f'more {noun}')}."


def _document(blocks: Iterable[str]) -> str:
    """Cut between blocks, so that no code is left open."""
    kept, room = [], _MOST_BYTES
    for block in blocks:
        room -= len(block.encode()) + 2
        if room < 0:
            kept.append("The rest is left out for length; `--format json` has everything.")
            break
        kept.append(block)
    return "\n\n".join(kept) + "\n"


def check_markdown(report: "Report") -> str:
    return _document(_check_blocks(report))


def _check_blocks(report: "Report") -> Iterator[str]:
    word = {Exit.PASSED: "Passed", Exit.VIOLATION: "Failed"}.get(report.exit_status, "Not judged")
    errors = sum(tally.errors for tally in report.contracts)
    yield f"### toolcheck check: {word}"
    if report.exit_status == Exit.NOT_JUDGED:
        quotes = report.unlanded or any(tally.stopped for tally in report.contracts)  # a path, or a contract's name
        yield f"Not judged: {_code(report.reason or '') if quotes else report.reason}."
    numbers = count(errors, "violation"), count(report.summary["fail"] - errors, "warning")
    yield f"{', '.join(numbers)} and {report.summary['unknown']:,} unknown in {count(report.runs, 'run')}."
    if tallies := sorted(report.contracts, key=lambda tally: (-tally.errors, -tally.failed, -tally.unknown)):
        rows = [[_cell(each.name), f"{each.passed:,}", f"{each.failed:,}", f"{each.unknown:,}"] for each in tallies]
        yield from _table(["Contract", "Pass", "Fail", "Unknown"], rows, "contract")
    if unmatched := report.unmatched_contracts:
        yield f"{count(len(unmatched), 'contract')} matched no run: {_code(', '.join(unmatched))}"
    yield from (f"Note: {note}." for note in report.notes)
    shown = report.groups[:_MOST_ROWS]
    yield from map(_group, shown)
    if rest := sum(report.causes.values()) - len(shown):
        yield f"… and {count(rest, 'rarer cause')}."


def _group(group: "Group") -> str:
    where = _code(f"{group.contract} ({', '.join(group.rules)})")
    message = _code(group.message if group.count == 1 else group.cause)
    runs = f"{count(group.count, 'run')}, such as {_code(group.examples[0])}"
    text = f"**{group_label(group)}** {where}: {message} in {runs}"
    if group.alignment:
        text += f"\n\n{_block(line.plain[5:] for line in aligned_lines(group.alignment))}"
    return text


def evaluation_markdown(evaluation: "Evaluation") -> str:
    return _document(_evaluation_blocks(evaluation))


def _evaluation_blocks(evaluation: "Evaluation") -> Iterator[str]:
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
            yield f"**{title}:** {', '.join(map(_code, names[:_MOST_FINDINGS]))}{rest}"
    scenarios = sorted(evaluation.scenarios, key=lambda each: ("fail", "unknown", "pass").index(each.verdict))
    rows = [[_cell(s.name), s.verdict, f"{s.passed}/{len(s.attempts)}", f"{s.score:.2f}"] for s in scenarios]
    yield from _table(["Scenario", "Verdict", "Passed", "Score"], rows, "scenario")
    if evaluation.judge:
        yield f"Outcomes and paths are model-judged, by {_code(evaluation.judge)}."
    yield from (f"Note: {_code(note)}" for note in evaluation.notes)
    yield from (_scenario(scenario) for scenario in scenarios if scenario.findings())


def _scenario(scenario: "ScenarioResult") -> str:
    findings = list(scenario.findings().items())
    lines = [f"#### {_code(scenario.name)}", ""]
    for finding, number in findings[:_MOST_FINDINGS]:
        lines.append(f"- **{finding.label}** {_code(finding.place)}: {_code(finding.message)}{times(number, scenario)}")
    if rest := findings[_MOST_FINDINGS:]:
        lines.append(f"- … and {count(len(rest), 'more finding')}")
    if scenario.output:
        lines += ["", _block(output_lines(scenario))]
    return "\n".join(lines)


def group_label(group: "Group") -> str:
    return "UNKNOWN" if group.verdict == "unknown" else "FAIL" if group.severity == "error" else "WARN"
