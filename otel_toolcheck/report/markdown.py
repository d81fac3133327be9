"""Markdown for a pull request. Whatever came from a span, a scenario or a contract stands in code, as text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from otel_toolcheck.checking.results import Group, Report
from otel_toolcheck.errors import Exit
from otel_toolcheck.report.verdicts import aligned_lines
from otel_toolcheck.text import count, printable, shorten

# GitHub takes a comment of 65,536 characters.
_MOST_BYTES = 60_000
_MOST_ROWS = 50
_WIDTH = 300


def _inert(text: str) -> str:
    """Code notifies nobody, but bots read a comment's source for their own names: a word joiner hides those too."""
    return shorten(printable(text), _WIDTH).replace("@", "@\u2060")


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    """Untrusted text as inline code."""
    text = _inert(text)
    fence, gap = _fence(text, 1), " " if "`" in text or not text else ""
    return f"{fence}{gap}{text}{gap}{fence}"


def cell(text: str) -> str:
    """Untrusted text for a table. A bar ends a cell even inside code, and renderers disagree on escaping it."""
    return code(shorten(text, 80).replace("|", "¦"))


def code_block(lines: Iterable[str]) -> str:
    text = "\n".join(map(_inert, lines))
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"


def table(head: Sequence[str], rows: Sequence[Sequence[str]], noun: str) -> Iterator[str]:
    ruler = ["---", *["---:"] * (len(head) - 1)]
    yield "\n".join(f"| {' | '.join(row)} |" for row in [head, ruler, *rows[:_MOST_ROWS]])
    if rest := rows[_MOST_ROWS:]:
        yield f"… and {count(len(rest), f'more {noun}')}."


def document(blocks: Iterable[str]) -> str:
    """The blocks that fit in a comment. The cut falls between blocks, so that no code is left open."""
    kept, room = [], _MOST_BYTES
    for block in blocks:
        room -= len(block.encode()) + 2
        if room < 0:
            kept.append("The rest is left out for length; `--format json` has everything.")
            break
        kept.append(block)
    return "\n\n".join(kept) + "\n"


def check_markdown(report: Report) -> str:
    return document(_check_blocks(report))


def _check_blocks(report: Report) -> Iterator[str]:
    word = {Exit.PASSED: "Passed", Exit.VIOLATION: "Failed"}.get(report.exit_status, "Not judged")
    errors = sum(tally.errors for tally in report.contracts)
    yield f"### toolcheck check: {word}"
    if report.exit_status == Exit.NOT_JUDGED:
        quotes = report.unlanded or any(tally.stopped for tally in report.contracts)  # a path, or a contract's name
        yield f"Not judged: {code(report.reason or '') if quotes else report.reason}."
    numbers = count(errors, "violation"), count(report.summary["fail"] - errors, "warning")
    waived = f", {report.summary['waived']:,} waived" if report.waivers else ""
    yield f"{', '.join(numbers)}{waived} and {report.summary['unknown']:,} unknown in {count(report.runs, 'run')}."
    if tallies := sorted(report.contracts, key=lambda tally: (-tally.errors, -tally.failed, -tally.unknown)):
        columns = {"Pass": "passed", "Fail": "failed", "Unknown": "unknown"}
        columns |= {"Waived": "waived"} if report.waivers else {}
        rows = [[cell(each.name), *(f"{getattr(each, key):,}" for key in columns.values())] for each in tallies]
        yield from table(["Contract", *columns], rows, "contract")
    if unmatched := report.unmatched_contracts:
        yield f"{count(len(unmatched), 'contract')} matched no run: {code(', '.join(unmatched))}"
    yield from (f"Note: {note}." for note in report.notes)
    shown = report.groups[:_MOST_ROWS]
    yield from map(_group, shown)
    if rest := sum(report.causes.values()) - len(shown):
        yield f"… and {count(rest, 'rarer cause')}."
    yield from (f"Note: {code(note)}" for note in report.waiver_notes)


def _group(group: Group) -> str:
    where = code(f"{group.contract} ({', '.join(group.rules)})")
    message = code(group.message if group.count == 1 else group.cause)
    runs = f"{count(group.count, 'run')}, such as {code(group.examples[0])}"
    text = f"**{group_label(group)}** {where}: {message} in {runs}"
    if group.reason:
        text += f"; reason: {code(group.reason)}"
    if group.alignment:
        text += f"\n\n{code_block(line.plain[5:] for line in aligned_lines(group.alignment))}"
    return text


def group_label(group: Group) -> str:
    return group.verdict.upper() if group.verdict != "fail" else "FAIL" if group.severity == "error" else "WARN"
