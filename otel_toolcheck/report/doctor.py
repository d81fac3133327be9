"""What a store's emitters record, what they do not, and how to mend it."""

from pathlib import Path
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection
from rich.console import Console
from rich.padding import Padding

from otel_toolcheck.dialects.remedies import remedy
from otel_toolcheck.sql import query
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.lost_traces import LostTraces, lost_traces
from otel_toolcheck.store.rows import dicts, scalar
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.store.set_aside import SetAside
from otel_toolcheck.terminal import plain
from otel_toolcheck.text import count
from otel_toolcheck.times import iso


class _Need(NamedTuple):
    words: str
    rules: tuple[str, ...]


_MOST_SET_ASIDE = 20
_NAMES = ("sequence", "forbidden", "allowed")
_OF_CALLS = ("arguments", "results", "functions")
_NEEDS = {
    "requests": _Need("requests", ("request_mismatch", "unknown_tool", "not_executed", "not_requested", "no_tool")),
    "calls": _Need("calls", ("required", "max_tool_calls", "max_calls", "order", "tool_error")),
    "arguments": _Need("arguments", ("args", "sequence (args)", "order (same)", "invalid_args")),
    "results": _Need("results", ("results",)),
    "functions": _Need("the functions behind tools", ("bindings", "binding_mismatch")),
    "offered": _Need("offered tools", ("unknown_tool", "invalid_args", "binding_mismatch")),
    "tokens": _Need("tokens", ("max_tokens", "max_cost_usd")),
    "input": _Need("questions", ("when.input",)),
    "output": _Need("answers", ("output", "no_tool")),
    "intent": _Need("intents", ("when.intent",)),
    "conversation": _Need("conversation ids", ("scope: conversation",)),
}


def examine(connection: Connection, path: Path, selection: Selection) -> dict[str, Any]:
    connection.execute(f"CREATE TEMP TABLE selected AS FROM runs WHERE {SELECTED}", selection.parameters())
    setups = [_setup(row) for row in dicts(connection, query("report/coverage"))]
    inbox, aside = Inbox(path), SetAside(path)
    return {
        "store": str(path),
        "spans": scalar(connection, "SELECT count(*) FROM spans"),
        "runs": sum(setup["runs"] for setup in setups),
        "waiting": inbox.waiting(),
        "damaged": [str(file) for file in inbox.damaged()],
        "set_aside": [
            {
                "trace_id": trace.trace_id,
                "reason": trace.reason,
                "since": iso(trace.since),
                "services": trace.services,
                "records": aside.records(trace.trace_id).waiting(),
            }
            for trace in aside.traces()
        ],
        "lost": lost_traces(connection, selection)._asdict(),
        "setups": setups,
        "other_scopes": [row[0] for row in connection.execute(query("report/other_scopes")).fetchall()],
    }


def _setup(row: dict[str, Any]) -> dict[str, Any]:
    lacking = row["lacking"]
    gaps = []
    for key, need in _NEEDS.items():
        if lacking[key]:
            # Either side alone is enough for the rules about names, and recorded requests let calls be inferred.
            neither = key == "calls" and lacking["requests"]
            fix = remedy("requests" if neither else key, row["emitters"])
            rules = [*(_NAMES if neither else ()), *need.rules]
            gaps.append({"what": key, "runs": lacking[key], "rules": rules, "setting": fix})
    return {
        "service": row["service"],
        "emitters": row["emitters"],
        "runs": row["runs"],
        "records": [key for key in _NEEDS if not lacking[key] and (row["runs_with_calls"] or key not in _OF_CALLS)],
        "gaps": gaps,
        "incomplete": row["incomplete"] or {},
    }


def print_examination(console: Console, found: dict[str, Any]) -> None:
    def say(text: str, style: str = "", indent: int = 0) -> None:
        console.print(Padding(plain(text, style), (0, 0, 0, indent), expand=False))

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
        say(f"records: {', '.join(_NEEDS[key].words for key in setup['records']) or 'nothing that rules need'}", "", 2)
        for reason, runs in setup["incomplete"].items():
            say(f"incomplete, {count(runs, 'run')}: {reason}", "yellow", 2)
        for gap in setup["gaps"]:
            share = "" if gap["runs"] == setup["runs"] else f" in {count(gap['runs'], 'run')}"
            say(f"lacks {_NEEDS[gap['what']].words}{share}, so cannot judge {', '.join(gap['rules'])}", "yellow", 2)
            say(f"mend: {gap['setting']}", "", 4)
    if found["other_scopes"]:
        console.print()
        say(f"scopes in traces with no model, tool or agent span: {', '.join(found['other_scopes'])}")
    if not any(found[key] for key in ("spans", "waiting", "damaged", "set_aside")):
        say("Nothing has arrived. Call toolcheck.instrument(), run `toolcheck serve`, or use `toolcheck import`.")
