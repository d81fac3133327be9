"""A check's report for a terminal, and as JSON."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import msgspec
from rich.text import Text

from otel_toolcheck.advice import with_db
from otel_toolcheck.errors import Exit
from otel_toolcheck.store.run_ids import short_id
from otel_toolcheck.terminal import console, json_text, plain
from otel_toolcheck.text import count, printable, shorten

if TYPE_CHECKING:
    from otel_toolcheck.checking.alignment import Alignment
    from otel_toolcheck.checking.results import Group, Report

# So that any number of failures fits a screen.
_MOST_GROUPS = {"fail": 8, "unknown": 3, "waived": 3}
_MOST_WAIVER_NOTES = 5
_MOST_CONTRACTS = 10
_MOST_STEPS = 8
_MARKS = {"replaced": "≠", "missing": "-", "extra": "+"}


def print_report(report: "Report", *, everything: bool = False) -> None:
    console().print(Text("\n").join(_lines(report, everything)), soft_wrap=True)


def report_text(report: "Report") -> str:
    return "\n".join(line.plain for line in _lines(report, everything=False))


def _lines(report: "Report", everything: bool) -> Iterator[Text]:
    for verdict, most in _MOST_GROUPS.items():
        groups = [group for group in report.groups if group.verdict == verdict][: None if everything else most]
        for group in groups:
            yield from _group(group, report)
        if rest := report.causes.get(verdict, 0) - len(groups):
            more = "--format json has every result" if everything else "--all lists them"
            kind = {"unknown": "unknown verdicts", "waived": "waived failures"}.get(verdict, "violations or warnings")
            yield Text(f"… and {count(rest, 'rarer cause')} of {kind}; {more}", style="dim")
    if report.groups:
        yield Text()
    if report.runs:
        yield from _table(report, everything)
        yield Text()
    yield from (plain(f"Note: {note}.", "yellow") for note in report.notes)
    notes = report.waiver_notes[: None if everything else _MOST_WAIVER_NOTES]
    yield from (plain(f"Note: {note}{'' if note.endswith('?') else '.'}", "yellow") for note in notes)
    if rest := len(report.waiver_notes) - len(notes):
        yield Text(f"… and {count(rest, 'more unused waiver')}; --all lists them", style="dim")
    yield conclusion(report)


def _group(group: "Group", report: "Report") -> Iterator[Text]:
    if group.verdict == "unknown":
        label, style = "UNKNOWN", "bold cyan"
    elif group.verdict == "waived":
        label, style = "WAIVED", "bold magenta"
    else:
        label, style = ("FAIL", "bold red") if group.severity == "error" else ("WARN", "bold yellow")
    where = plain(f"{group.contract} ({', '.join(group.rules)})", "bold")
    yield Text.assemble((label, style), " ", where, ": ", plain(group.message if group.count == 1 else group.cause))
    examples = " ".join(short_id(run_id, report.shared_starts) for run_id in group.examples)
    such_as = ", such as" if group.count > len(group.examples) else ":"
    yield plain(f"     {count(group.count, 'run')}{such_as} {examples}", "dim")
    if group.count > 1 and group.message != group.cause:
        yield plain(f"     in one: {group.message}", "dim")
    if group.reason:
        yield plain(f"     reason: {group.reason}", "dim")
    if group.alignment:
        yield from aligned_lines(group.alignment)


def aligned_lines(alignment: "Alignment") -> Iterator[Text]:
    """Expected beside actual, from a little before the first difference."""
    first = next((index for index, row in enumerate(alignment.rows) if row.differs), 0)
    start = max(0, min(first - 2, len(alignment.rows) - _MOST_STEPS))
    rows = alignment.rows[start : start + _MOST_STEPS]
    expected = [shorten(printable(row.expected or ""), 48) for row in rows]
    width = max(map(len, ["expected", *expected]))
    yield Text(f"       {'expected':{width}}  {'requested' if alignment.side == 'requests' else 'called'}", style="dim")
    if start:
        yield Text(f"       … {start:,} before", style="dim")
    for row, left in zip(rows, expected, strict=True):
        right = row.actual or ("(left out)" if row.kind == "skipped" else "")
        line = f"     {_MARKS.get(row.kind, ' ')} {left:{width}}  {shorten(right, 60)}"
        yield plain(line.rstrip(), "red" if row.differs else "")
    if rest := len(alignment.rows) - start - len(rows):
        yield Text(f"       … {rest:,} more", style="dim")


def _table(report: "Report", everything: bool) -> Iterator[Text]:
    unmatched = report.unmatched_contracts
    tallies = [tally for tally in report.contracts if tally.name not in unmatched]
    rest = 0 if everything else max(0, len(tallies) - _MOST_CONTRACTS)
    if rest:
        tallies = sorted(tallies, key=lambda tally: (-tally.errors, -tally.failed, -tally.unknown))[:_MOST_CONTRACTS]
    names = [shorten(printable(tally.name), 60) for tally in tallies]
    width = max(map(len, ["contract", *names]))
    head = f"{'contract':{width}} {'pass':>9} {'fail':>9} {'unknown':>9}"
    yield Text(f"{head} {'waived':>9}" if report.waivers else head, style="bold")
    for name, tally in zip(names, tallies, strict=True):
        line = f"{name:{width}} {tally.passed:9,} {tally.failed:9,} {tally.unknown:9,}"
        if report.waivers:
            line += f" {tally.waived:9,}"
        if tally.failed and not tally.errors:
            line += "  warnings only"
        if tally.severity is None and tally.total < report.runs:
            line += f"  ({count(report.runs - tally.total, 'run')} recorded too little to check)"
        yield Text(line)
    if rest:
        yield Text(f"… and {count(rest, 'more contract')}; --all lists them", style="dim")
    for tally in report.contracts:
        if tally.stopped:
            yield plain(f"{tally.name} is unknown: {tally.stopped}", "yellow")
    if unmatched:
        listed = ", ".join(unmatched)
        yield plain(
            f"{count(len(unmatched), 'contract')} matched no run: {listed if everything else shorten(listed, 160)}",
            "yellow",
        )
    if report.unmatched:
        yield Text(f"{count(report.unmatched, 'run')} matched no contract", style="dim")


def conclusion(report: "Report") -> Text:
    errors = sum(tally.errors for tally in report.contracts)
    if report.exit_status == Exit.NOT_JUDGED:
        so_far = f" The spans that did land show {count(errors, 'violation')}." if errors else ""
        return plain(with_db(f"Not judged: {report.reason}.{so_far}"), "bold cyan")
    numbers = {
        "violation": errors,
        "warning": report.summary["fail"] - errors,
        "unknown verdict": report.summary["unknown"],
        "waived failure": report.summary.get("waived", 0),
    }
    found = ", ".join(count(number, noun) for noun, number in numbers.items() if number) or "no violation"
    word, style = ("Passed", "bold green") if report.ok else ("Failed", "bold red")
    return Text(f"{word}: {found} in {count(report.runs, 'run')}.", style=style)


def json_pieces(report: "Report", batches: Iterable[str]) -> Iterator[str]:
    """One document, in pieces. `batches` are those of results.result_batches."""
    head = {
        "summary": report.summary,
        "runs": report.runs,
        "exit_status": report.exit_status,
        "not_judged": report.reason,
        "unlanded": report.unlanded,
        "notes": report.notes + report.waiver_notes,
        "stopped_contracts": [tally.name for tally in report.contracts if tally.stopped],
        "unmatched_contracts": report.unmatched_contracts,
        "contracts": [
            {"name": tally.name, "pass": tally.passed, "fail": tally.failed, "unknown": tally.unknown}
            | ({"waived": tally.waived} if report.waivers else {})
            for tally in report.contracts
        ],
        "groups": [
            {key: value for key, value in vars(group).items() if key not in ("side", "alignment", "reason")}
            | ({"reason": group.reason} if group.reason else {})
            for group in report.groups
        ],
    }
    if report.waivers:
        head["waivers"] = [vars(use) for use in report.waivers]
    yield f'{json_text(head)[:-1]},"results":['
    for index, batch in enumerate(batches):
        yield f"{',' if index else ''}{json_text(msgspec.Raw(batch))}"
    yield "]}\n"
