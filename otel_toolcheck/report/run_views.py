"""Runs in the terminal."""

from collections.abc import Collection, Mapping, Sequence
from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_toolcheck.advice import with_db
from otel_toolcheck.masking import mask_text
from otel_toolcheck.store.run_ids import short_id
from otel_toolcheck.store.runs import Row, RunDetails
from otel_toolcheck.store.search import Match
from otel_toolcheck.terminal import json_text, plain, safe_json
from otel_toolcheck.text import count, shorten

_LONGEST_PATH = 300
_LONGEST_VALUE = 400
_NO_CALL = {
    "refused": "refused: it was answered, and did not run",
    "paused": "paused for approval",
    "unanswered": "nothing answered it",
    "unknown": "not recorded",
}


def path_text(names: list[str]) -> str:
    repeated = ((name, len(list(group))) for name, group in groupby(names))
    return " > ".join(name if times == 1 else f"{name} x{times}" for name, times in repeated) or "(no tools)"


def print_runs(console: Console, listed: Sequence[Row], shared: Collection[str], matches: Mapping[str, Match]) -> None:
    """A table of runs, with where they matched if they were searched for. `shared` is from run_ids.shared_starts."""
    ids = [short_id(run["run_id"], shared) for run in listed]
    labels = [label for label in ("service", "agent", "intent") if any(run[label] for run in listed)]
    table = Table(box=None, pad_edge=False)
    table.add_column("run", no_wrap=True, min_width=max(map(len, ids)))
    table.add_column("started (UTC)")
    for heading in (*labels, "tools", *["matched"] * bool(matches)):
        table.add_column(heading, overflow="fold")
    for run_id, run in zip(ids, listed, strict=True):
        cells = (plain(shorten(run[label] or "-", 40)) for label in labels)
        matched = [_matched(matches[run["run_id"]])] if matches else []
        table.add_row(run_id, f"{run['start_time']:%Y-%m-%d %H:%M:%S}", *cells, _tools(run), *matched)
    console.print(table)


def _matched(match: Match) -> Text:
    label = plain(f"{shorten(match.label, 60)}: ", "dim")
    return Text.assemble(label, plain(match.before), plain(match.found, "bold"), plain(match.after))


def json_lines(runs: Mapping[str, str], matches: Mapping[str, Match]) -> str:
    """A part of store.runs.listed_json as items of a list, masked, each with its `match` if it has one."""

    def line(run_id: str, text: str) -> str:
        if not (match := matches.get(run_id)):
            return text
        where = {"in": match.place, "tool": match.tool, "excerpt": match.before + match.found + match.after}
        return f'{text[:-1]},"match":{json_text(where)}}}'

    return safe_json(",\n".join(line(run_id, mask_text(text)) for run_id, text in runs.items()))


def _tools(run: Row) -> Text:
    only_asked = run["executed"] is None
    names = run["requested" if only_asked else "executed"]
    line = Text("not recorded", "dim") if names is None else plain(shorten(path_text(names), _LONGEST_PATH))
    remarks = {
        "requested only": only_asked and names is not None,
        "differs from the requests": not only_asked and run["requested"] not in (None, names),
        f"{run['failed_calls']} failed": run["failed_calls"],
        "paused": run["paused"],
        "incomplete": not run["complete"],
    }
    if said := [remark for remark, holds in remarks.items() if holds]:
        line.append(f" [{', '.join(said)}]", "yellow")
    return line


def print_trace(console: Console, runs: Sequence[RunDetails], *, full: bool) -> None:
    """Runs of one trace, turn by turn."""
    for number, details in enumerate(runs, 1):
        if len(runs) > 1:
            console.print(Text(f"Run {number} of {len(runs)} in this trace", "bold underline"))
        _print_run(console, details, full=full)


def _print_run(console: Console, details: RunDetails, *, full: bool) -> None:
    run, width = details.run, None if full else _LONGEST_VALUE
    seconds = (run["end_time"] - run["start_time"]).total_seconds()
    facts = {
        "run": run["run_id"],
        "service": " ".join(filter(None, (run["service"], run["service_version"]))),
        "agent": run["agent"],
        "intent": run["intent"],
        "conversation": run["conversation_id"],
        "started": f"{run['start_time']:%Y-%m-%d %H:%M:%S} UTC, took {seconds:.3f} s",
        "model": run["model"] and f"{run['model']}, {count(run['llm_calls'], 'call')}{_tokens(run)}",
        "input": run["input"],
        "output": run["output"],
        "incomplete": run["incomplete_reason"],
        "requests": _gap(run["requests_recorded"]),
        "calls": _gap(run["calls_recorded"]),
    }
    heading = Table.grid(padding=(0, 2))
    heading.add_column(style="bold")
    heading.add_column(overflow="fold")
    for label, value in facts.items():
        if value:
            heading.add_row(label, _value(value, width))
    console.print(heading)
    if details.llm_calls or details.calls:
        console.print(_turns(details, width))


def _gap(recorded: str) -> str | None:
    said = {"partial": "recorded in part", "none": "not recorded"}.get(recorded)
    return said and with_db(f"{said} (`toolcheck doctor` says how to record them)")


def _tokens(row: Row) -> str:
    if row["input_tokens"] is None:
        return ""
    return f", {row['input_tokens']:,} tokens in and {row['output_tokens'] or 0:,} out"


def _value(text: str, width: int | None, style: str = "") -> Text:
    return plain(text if width is None else shorten(text, width), style)


def _turns(details: RunDetails, width: int | None) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("turn", justify="right")
    table.add_column("the model asked for", overflow="fold")
    table.add_column("what ran", overflow="fold")
    for turn, reply in enumerate([None, *details.llm_calls]):
        rows = [(_request(request, width), _call(request, call, width)) for request, call in details.steps(turn)]
        if reply and not reply["requests"]:
            rows[:1] = [(_reply(reply, width), rows[0][1] if rows else Text())]
        label = plain(turn)
        if reply and reply["agent"] != details.run["agent"]:
            label = plain(f"{turn} ({shorten(reply['agent'] or '-', 30)})")
        for row in rows:
            table.add_row(label, *row)
            label = Text()
    return table


def _reply(reply: Row, width: int | None) -> Text:
    if reply["error"]:
        return Text("the model call failed", "red")
    if reply["requests"] is None:
        return Text("not recorded", "dim")
    return _value(f"answered: {reply['output']}" if reply["output"] else "answered", width, "dim")


def _named(step: Row, width: int | None) -> Text:
    line = _value(step["name"], width, "bold")
    arguments = _value(step["args"], width) if step["args"] else Text("(arguments not recorded)", "dim")
    return Text(" ").join([line, arguments])


def _request(request: Row | None, width: int | None) -> Text:
    return Text("-", "dim") if request is None else _named(request, width)


def _call(request: Row | None, call: Row | None, width: int | None) -> Text:
    if call is None and request and request["refusal"]:
        return Text("refused by a guard", "yellow")
    if call is None:
        return Text(_NO_CALL[request["outcome"]] if request else "", "yellow")
    lines = [_named(call, width)]
    if request and request["name"] != call["name"]:
        lines.append(Text("not the tool that was asked for", "red"))
    if call["inferred"]:
        lines.append(Text("inferred: no span shows it", "dim"))
    if call["function"]:
        lines.append(_value(f"function: {call['function']}", width, "dim"))
    if call["error"]:
        lines.append(_value(f"failed: {call['error_message'] or call['result'] or 'no message'}", width, "red"))
    elif call["result"]:
        lines.append(_value(f"result: {call['result']}", width, "dim"))
    return Text("\n").join(lines)
