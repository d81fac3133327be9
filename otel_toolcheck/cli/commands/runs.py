"""toolcheck runs"""

from typing import Annotated

import typer

from otel_toolcheck.cli.options import Agent, Db, Format, Intent, OutputFormat, Service, Since, Until, Where

_SCREENFUL = 50


def register(app: typer.Typer) -> None:
    app.command()(runs)


def runs(
    db: Db = None,
    service: Service = None,
    agent: Agent = None,
    intent: Intent = None,
    where: Where = None,
    since: Since = None,
    until: Until = None,
    text: Annotated[
        str | None,
        typer.Option(
            "--search",
            metavar="TEXT",
            help="Only runs with this run, trace or conversation id, or this text in a question or an argument.",
        ),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help=f"Only the latest N. Default: {_SCREENFUL} as text, all as JSON."),
    ] = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """List runs with their tools, oldest first."""
    from otel_toolcheck import terminal
    from otel_toolcheck.report.run_views import json_lines, print_runs
    from otel_toolcheck.store import runs as listing
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.filter_hints import unknown_names
    from otel_toolcheck.store.rows import scalar
    from otel_toolcheck.store.run_ids import shared_starts
    from otel_toolcheck.store.search import MANY_RUNS, search
    from otel_toolcheck.store.selection import Selection
    from otel_toolcheck.text import count

    selection = Selection.parse(service, since, until, agent, intent, where)
    if limit is None and output is Format.TEXT:
        limit = _SCREENFUL
    with terminal.spooled_json() as write, reading(db) as connection:
        found = None if text is None else search(connection, text, selection)
        total = listing.choose_runs(connection, selection, limit, searched=bool(found))
        unrecorded = found.unrecorded() if found and not total else []
        hints = [] if total else list(unknown_names(connection, selection))
        rows = [] if output is Format.JSON else list(listing.listed_rows(connection))
        if output is Format.JSON:
            write("[")
            for number, part in enumerate(listing.listed_json(connection)):
                write(("," if number else "") + json_lines(part, found.matches(list(part)) if found else {}))
            write("]\n")
        else:
            ids = [row["run_id"] for row in rows]
            matches, shared = found.matches(ids) if found else {}, shared_starts(connection, ids)
        stored = scalar(connection, "SELECT count(*) FROM runs")
    if rows:
        print_runs(terminal.console(), rows, shared, matches)
    if output is Format.TEXT:
        shown = "" if len(rows) == total else f"; these are the latest {len(rows):,} (see --limit)"
        none = f"no runs {'match' if found else 'selected'}, of {stored:,} in the store"
        empty = "no runs; `toolcheck doctor` may say why"
        terminal.note(f"{count(total, 'run')}{shown}" if total else none if stored else empty)
    for hint in hints:
        terminal.note(hint)
    if found and found.only_ids:
        terminal.note(
            f"That is an id. To look for it in questions and arguments too, select at most {MANY_RUNS:,} runs, "
            "as with --since."
        )
    for lack, setting in unrecorded:
        terminal.note(f"{lack}. To record them: {setting}")
