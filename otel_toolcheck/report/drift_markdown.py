"""A drift report as Markdown for a pull request, with the side-by-side table if two values were compared."""

from collections.abc import Iterator

from otel_toolcheck.drift.baselines import filter_text
from otel_toolcheck.drift.results import Report
from otel_toolcheck.errors import Exit
from otel_toolcheck.report import upgrade
from otel_toolcheck.report.drift import agent_name, clock, notes
from otel_toolcheck.report.markdown import cell, code, document, table
from otel_toolcheck.text import count

_STATUSES = {"drift": "drift", "steady": "no drift", "too_few": "not judged"}


def drift_markdown(report: Report) -> str:
    return document(_blocks(report))


def _blocks(report: Report) -> Iterator[str]:
    plan, compare = report.plan, report.plan.compare
    word = {Exit.PASSED: "No drift", Exit.VIOLATION: "Drift"}.get(report.exit_status, "Not judged")
    yield f"### toolcheck drift: {word}"
    sides = f"{code(compare.attribute)} {code(compare.window)} against {code(compare.baseline)}, " if compare else ""
    yield f"{sides}{clock(plan.window_start)} to {clock(plan.until)} UTC."
    if chosen := filter_text(plan):
        yield f"Only runs of {code(chosen)}."
    if report.not_judged or not report.looks:
        yield f"Not judged: {code(report.not_judged or 'there are no such runs')}."
    for look in sorted(report.looks, key=lambda look: not look.findings):
        runs = f"{count(look.window_runs, 'run')} against {look.baseline_runs:,}"
        name = agent_name(look.service, look.agent, look.environment)
        yield f"#### {code(name)}: {_STATUSES[look.status]} ({runs})"
        for finding in look.findings:
            example = f", such as {code(finding.examples[0])}" if finding.examples else ""
            yield f"**FINDING** {code(finding.message)}{example}"
        if compare and (rows := upgrade.rows(look)):
            head = upgrade.heading(compare)
            head = head._replace(old=cell(head.old), new=cell(head.new))
            # Between two dollar signs, GitHub sees a formula.
            cells = [[cell(row.label), *(text.replace("$", r"\$") for text in row[1:])] for row in rows]
            yield from table(head, cells, "row")
            yield upgrade.legend(look)
        if look.new_questions:
            yield f"Note: {code(look.new_questions.message)}"
        yield from (f"Note: {code(note)}" for note in notes(look, plan))
