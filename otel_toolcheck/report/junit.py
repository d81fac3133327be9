"""JUnit XML. A test is a contract or a scenario, so the file stays small however many runs there are."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from otel_toolcheck.checking.results import Group, Report, Tally
from otel_toolcheck.errors import Exit
from otel_toolcheck.report.markdown import group_label
from otel_toolcheck.report.verdicts import aligned_lines
from otel_toolcheck.text import count, printable

_MOST_CAUSES = 50
# The two characters that XML forbids and a terminal does not mind.
_NOT_XML = {0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"}


class Case(NamedTuple):
    name: str
    outcome: str | None  # the element that says why it did not pass
    message: str = ""
    lines: Sequence[str] = ()
    seconds: float = 0


def check_junit(report: Report) -> str:
    cases = [_contract(tally, [g for g in report.groups if g.contract == tally.name]) for tally in report.contracts]
    if report.exit_status == Exit.NOT_JUDGED:
        cases.append(Case("enough was judged", "error", f"Not judged: {report.reason}"))
    if notes := report.waiver_notes:
        cases.append(Case("waivers", "skipped", f"{count(len(notes), 'unused waiver')}", notes[:_MOST_CAUSES]))
    return document("toolcheck check", cases)


def _contract(tally: Tally, groups: list[Group]) -> Case:
    counts = f"{tally.passed:,} passed, {tally.failed:,} failed, {tally.unknown:,} unknown"
    counts += f", {tally.waived:,} waived" if tally.waived else ""
    lines = [counts]
    for group in groups[:_MOST_CAUSES]:
        lines.append(
            f"{group_label(group)} ({', '.join(group.rules)}): {group.message if group.count == 1 else group.cause}"
        )
        lines.append(f"     {count(group.count, 'run')}: {' '.join(group.examples)}")
        lines += [f"     reason: {group.reason}"] if group.reason else []
        lines += [line.plain for line in aligned_lines(group.alignment)] if group.alignment else []
    if rest := groups[_MOST_CAUSES:]:
        lines.append(f"… and {count(len(rest), 'rarer cause')}")
    if tally.errors:
        cause = f": {groups[0].cause}" if groups else ""
        return Case(tally.name, "failure", f"{count(tally.errors, 'violation')}{cause}", lines)
    if not tally.total:
        return Case(tally.name, "skipped", "it matched no run")
    return Case(tally.name, "skipped" if tally.unknown + tally.waived == tally.total else None, counts, lines)


def _text(text: str) -> str:
    return printable(text).translate(_NOT_XML)


def document(name: str, cases: list[Case]) -> str:
    outcomes = Counter(case.outcome for case in cases)
    totals = {
        "name": name,
        "tests": str(len(cases)),
        "failures": str(outcomes["failure"]),
        "errors": str(outcomes["error"]),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, skipped=str(outcomes["skipped"]))
    for case in cases:
        about = {"classname": name.replace(" ", "."), "name": _text(case.name), "time": f"{case.seconds:.3f}"}
        element = ElementTree.SubElement(suite, "testcase", about)
        details = "\n".join(map(_text, case.lines))
        if case.outcome:
            ElementTree.SubElement(element, case.outcome, message=_text(case.message)).text = details
        elif details:
            ElementTree.SubElement(element, "system-out").text = details
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
