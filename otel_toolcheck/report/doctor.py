"""The findings of `toolcheck doctor` for the terminal."""

from typing import Any

from rich.console import Console
from rich.padding import Padding

from otel_toolcheck.advice import with_db
from otel_toolcheck.store.doctor import NEEDS
from otel_toolcheck.store.lost_traces import LostTraces
from otel_toolcheck.terminal import plain
from otel_toolcheck.text import count

_MOST_SET_ASIDE = 20


def print_examination(console: Console, found: dict[str, Any]) -> None:
    def say(text: str, style: str = "", indent: int = 0) -> None:
        console.print(Padding(plain(with_db(text), style), (0, 0, 0, indent), expand=False))

    say(f"{found['store']}: {count(found['spans'], 'span')}, {count(found['runs'], 'run')}")
    if found["waiting"]:
        say(f"waiting in the inbox: {count(found['waiting'], 'span')}", "yellow")
    for file in found["damaged"]:
        say(f"a damaged inbox file was set aside: {file}", "red")
    if found["damaged"]:
        say("mend: send those spans again, or accept their loss; then delete the file, so that gates can pass", "", 2)
    for trace in found["set_aside"][:_MOST_SET_ASIDE]:
        services = ", ".join(service or "(no service name)" for service in trace["services"]) or "an unknown service"
        records = count(trace["records"], "span")
        say(f"the trace {trace['trace_id']} of {services} was set aside, with {records}: {trace['reason']}", "red")
    if rest := found["set_aside"][_MOST_SET_ASIDE:]:
        say(f"… and {count(len(rest), 'more trace')}; --format json lists them", "red")
    if found["set_aside"]:
        say("mend: remove the cause, then run `toolcheck retry`", "", 2)
    if found["lost"]["traces"]:
        say(str(LostTraces(**found["lost"])), "yellow")
        say("mend: land the inbox more often, free disk space, or raise TOOLCHECK_MAX_INBOX_MB", "", 2)
    for setup in found["setups"]:
        console.print()
        emitters = ", ".join(scope or "an unnamed scope" for scope in setup["emitters"])
        say(f"{setup['service'] or '(no service name)'}: {count(setup['runs'], 'run')} from {emitters}", "bold")
        say(f"records: {', '.join(NEEDS[key].words for key in setup['records']) or 'nothing that rules need'}", "", 2)
        for reason, runs in setup["incomplete"].items():
            say(f"incomplete, {count(runs, 'run')}: {reason}", "yellow", 2)
        for gap in setup["gaps"]:
            share = "" if gap["runs"] == setup["runs"] else f" in {count(gap['runs'], 'run')}"
            say(f"lacks {NEEDS[gap['what']].words}{share}, so cannot judge {', '.join(gap['rules'])}", "yellow", 2)
            say(f"mend: {gap['setting']}", "", 4)
    if found["other_scopes"]:
        console.print()
        say("traces with no model, tool or agent span, and so no run", "bold")
    for needs in dict.fromkeys(row["needs"] for row in found["without_runs"]):
        for row in (row for row in found["without_runs"] if row["needs"] == needs):
            operations = f"; gen_ai.operation.name is {', '.join(row['operations'])}" if row["operations"] else ""
            say(f"{row['scope']}: {count(row['spans'], 'span')}{operations}", "yellow", 2)
        say(f"if they are an agent's, they need {needs}", "", 4)
    if not any(found[key] for key in ("spans", "waiting", "damaged", "set_aside")):
        say("Nothing has arrived, from a Python service, `toolcheck serve` or `toolcheck import`.")
        say("`toolcheck exec -- python agent.py` records a program, and names any library that it does not cover.")
