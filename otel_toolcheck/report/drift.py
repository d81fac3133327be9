"""A drift report as JSON and for the terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from otel_toolcheck.advice import with_db
from otel_toolcheck.drift.baselines import filter_text
from otel_toolcheck.drift.plan import DAY, Plan
from otel_toolcheck.drift.results import Cause, Finding, Look, Report
from otel_toolcheck.drift.sentences import percent
from otel_toolcheck.drift.shifts import detectable
from otel_toolcheck.drift.statistics import p_value
from otel_toolcheck.report import upgrade
from otel_toolcheck.terminal import console, plain
from otel_toolcheck.text import count, shorten
from otel_toolcheck.times import iso

_SHOWN_EVIDENCE = 4
_SHOWN_NAMES = 5


def as_json(report: Report) -> dict[str, Any]:
    return {
        "drift": bool(report.findings),
        "findings": [finding_json(finding) for finding in report.findings],
        "agents": [_look_json(look, report.plan) for look in report.looks],
        "new_questions": [_whose(look) | asdict(look.new_questions) for look in report.looks if look.new_questions],
        "not_judged": report.not_judged,
    }


def _whose(look: Look) -> dict[str, Any]:
    return {"service": look.service, "agent": look.agent, "environment": look.environment}


def finding_json(finding: Finding) -> dict[str, Any]:
    headline = finding.shifts[0]
    return _whose(finding.look) | {
        "kind": finding.kind,
        "message": finding.message,
        "tools": finding.tools,
        "examples": finding.examples,
        "baseline_examples": finding.baseline_examples,
        "baseline_share": round(headline.before, 6),
        "window_share": round(headline.after, 6),
        "p_value": float(f"{p_value(finding.strongest.z):.2g}"),
        "onset": finding.onset and iso(finding.onset),
        "causes": [asdict(cause) for cause in finding.causes],
        "evidence": finding.evidence,
        "values": finding.values,
    }


def _look_json(look: Look, plan: Plan) -> dict[str, Any]:
    comparison = look.comparison
    new, common = detectable(look)
    return {
        **_whose(look),
        "status": look.status,
        "source": look.source,
        "grouping": look.grouping,
        "season": look.season and ("1d" if look.season == DAY else "1w"),
        "baseline": {
            "since": iso(comparison.baseline_start),
            "until": iso(look.baseline_end),
            "runs": look.baseline_runs,
            "incomplete": look.baseline_incomplete,
            "intents_left_out": look.only_in_baseline,
        },
        "window": {
            "since": iso(comparison.window_start),
            "until": iso(comparison.window_end),
            "runs": look.window_runs,
            "incomplete": look.window_incomplete,
            "intents_left_out": look.only_in_window,
            "unseen_tools": look.unseen_tools,
        },
        "detectable": {"new_behaviour": round(new, 4), "common_behaviour": round(common, 4)},
        "notes": list(notes(look, plan)),
    } | ({"comparison": list(map(upgrade.measure_json, look.measures))} if plan.compare else {})


def notes(look: Look, plan: Plan) -> Iterator[str]:
    """Caveats about a look: what was left out, and how large a change had to be for it to be detected."""
    if not look.findings:
        yield _power(look)
    if any(look.same_conversation) and (not look.has_enough_runs or look.same_conversation[1] > look.window_runs):
        baseline = "" if look.comparison.pinned else f", {look.same_conversation[0]:,} of the baseline"
        yield (
            "a conversation counts once, so left out for sharing a conversation id: "
            f"{count(look.same_conversation[1], 'run')} of the window{baseline}"
        )
    yield from _notes_on_environment(look, plan)
    if not plan.compare:  # its table shows them
        yield from (f"cheaper or faster, which is no drift: {saving}" for saving in look.savings)
    yield from _notes_on_questions(look, plan)
    if look.comparison.accumulated:
        yield f"this showed only in the windows since {clock(look.comparison.window_start)} taken together"
    elif (windows := (look.comparison.window_end - look.comparison.window_start) // plan.window) > 1:
        yield f"the last {windows} windows were pooled, as one holds too few runs"
    if look.season:
        yield f"like {'hours of the day' if look.season == DAY else 'times of the week'} were compared"
    if look.source == "requests":
        yield "requests were compared, as calls were not recorded for all runs"
    if look.window_incomplete or look.baseline_incomplete:
        yield (
            f"left out as incomplete or not recorded: {count(look.window_incomplete, 'run')} of the window, "
            f"{look.baseline_incomplete:,} of the baseline"
        )
    if look.window_unmatched and look.baseline_runs + len(look.only_in_baseline) + len(look.only_in_window):
        yield f"left out for having no like in the baseline: {count(look.window_unmatched, 'run')}"
    if unseen := [f"{shorten(tool, 40)} ({count(runs, 'run')})" for tool, runs in look.unseen_tools.items()]:
        yield f"{'some' if look.grouping else 'those'} runs use tools that the baseline never does: {_listed(unseen)}"
    if look.window_runs or (look.only_in_window and look.only_in_baseline):
        for side, values in (("window", look.only_in_window), ("baseline", look.only_in_baseline)):
            if values:
                yield f"{plan.by} only in the {side}: {_listed([shorten(value, 40) for value in values])}"
    if look.window_runs and not look.labelled and plan.by != "intent":
        yield f"most runs have no attribute {plan.by}, so it does little to separate them"
    if look.uncompared_contracts:
        yield f"not compared, as the baseline was saved with no verdict of theirs: {_listed(look.uncompared_contracts)}"
    for name in look.absent_attributes:
        yield f"no run has the attribute {name}, so it cannot be named as a cause"


def _notes_on_environment(look: Look, plan: Plan) -> Iterator[str]:
    other = look.baseline_environment
    if other:
        yield f"the agent no longer names its environment, so the baseline has its runs in {shorten(other, 40)}"
    elif other is not None and plan.baseline_is_pinned:
        yield "the baseline was saved with no environment, so it may mix several; save it again to keep them apart"
    elif other is not None:
        yield "the baseline has runs from before the agent named its environment"
    if plan.compare and look.environment and not look.window_runs:
        yield "each environment is compared only with itself; --no-by-environment takes them together"


def _notes_on_questions(look: Look, plan: Plan) -> Iterator[str]:
    if look.same_question >= max(1, look.window_runs / 20):
        yield f"a burst of one question counts once, so left out: {count(look.same_question, 'run')} of the window"
    if plan.embeddings and look.grouping == "words":
        yield f"questions were grouped by their words, as the baseline was saved without {plan.embeddings}"
    if look.ungrouped and look.window_runs and not look.labelled:
        if look.ungrouped == "unread":
            why = "Spark does not read them"
        elif look.ungrouped == "window":
            why = "most are not recorded; toolcheck.instrument(questions=True) records them"
        else:
            why = "the baseline has too few" + ("; save it again" if look.comparison.pinned else "")
        yield f"runs were not grouped by their questions, as {why}"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN_NAMES:,} more" if len(names) > _SHOWN_NAMES else ""
    return ", ".join(names[:_SHOWN_NAMES]) + more


def _power(look: Look) -> str:
    new, common = detectable(look)
    if not look.window_runs:
        if look.window_unmatched:
            reason = f"the baseline has no runs like the window's {look.window_unmatched:,}"
        else:
            reason = f"the window has no {'complete ' if look.window_incomplete else ''}runs"
        return f"too few runs: {reason}, so no change of any size could have been seen"
    if new >= 1:
        seen = "no change of any size could have been seen"
    else:
        runs = "the compared runs" if look.window_unmatched else "runs"
        seen = f"a new behaviour would have shown from about {percent(round(new, 3))} of {runs}"
        if common < 0.5:
            seen += f", and a shift in a common one from about {percent(round(common, 3))}"
    return seen if look.has_enough_runs else f"too few runs (each side needs {look.min_runs:,}): {seen}"


def agent_name(service: str | None, agent: str | None, environment: str | None = None) -> str:
    return " / ".join(filter(None, (service or "(no service)", agent))) + (f" ({environment})" if environment else "")


def clock(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


def details(
    onset: datetime | None, causes: Sequence[Cause], also: Sequence[str], window: Sequence[str], baseline: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """The labelled lines under a finding or an alert."""
    if onset:
        yield "since", f"about {clock(onset)} UTC"
    for cause in causes:
        yield "changed with it", cause.message
    for line in also[:_SHOWN_EVIDENCE]:
        yield "also", line
    for label, runs in (("example runs", window), ("baseline runs", baseline)):
        if runs:
            yield label, " ".join(runs)


def print_report(report: Report) -> None:
    out, plan = console(), report.plan

    def line(text: str = "", style: str = "") -> None:
        out.print(plain(text, style), soft_wrap=True)

    window = f"{clock(plan.window_start)} to {clock(plan.until)} UTC"
    if plan.compare:
        line(f"{plan.compare.attribute} {plan.compare.window} against {plan.compare.baseline}, {window}", "dim")
    elif plan.baseline_is_pinned:
        line(f"{window}, against the baseline {plan.baseline}", "dim")
    else:
        line(f"{window}, against the time from {clock(plan.since)}", "dim")
    if chosen := filter_text(plan):
        line(f"only runs of {chosen}", "dim")
    if not report.looks:
        line("too few runs: there are none in that time, so no change of any size could have been seen", "yellow")

    titles = {"drift": ("DRIFT", "bold red"), "steady": ("no drift", "green"), "too_few": ("not judged", "yellow")}
    for look in sorted(report.looks, key=lambda look: -max((one.share for one in look.findings), default=0)):
        title, style = titles[look.status]
        runs = f" ({count(look.window_runs, 'run')} against {look.baseline_runs:,})" if look.window_runs else ""
        line()
        line(f"{agent_name(look.service, look.agent, look.environment)}: {title}{runs}", style)
        for found in look.findings:
            line(f"  {found.message}", "bold")
            for label, text in details(
                found.onset, found.causes, found.evidence, found.examples, found.baseline_examples
            ):
                line(f"    {label:<16} {text}")
            for text in found.values:
                line(f"    {'values':<16} {text}")
        if news := look.new_questions:
            line(f"  {news.message}", "cyan")
            for run, question in zip(news.examples, news.questions, strict=True):
                line(f"    {run} {shorten(' '.join(question.split()), 100)}")
        for note in notes(look, plan):
            line(f"  {note}", "dim")
        if plan.compare and upgrade.rows(look):
            line()
            out.print(upgrade.terminal_table(look, plan.compare))
            line(f"  {upgrade.legend(look)}", "dim")
    if report.not_judged:
        line()
        line(with_db(f"Not judged: {report.not_judged}. The above covers only the rest."), "bold cyan")
