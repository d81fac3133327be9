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
    limit: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help=f"Only the latest N. Default: {_SCREENFUL} as text, all as JSON."),
    ] = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """List runs with their tools, oldest first."""
    from otel_toolcheck import terminal
    from otel_toolcheck.masking import mask_text
    from otel_toolcheck.report.run_views import print_runs
    from otel_toolcheck.store import runs as listing
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.rows import scalar
    from otel_toolcheck.store.run_ids import shared_starts
    from otel_toolcheck.store.selection import Selection
    from otel_toolcheck.text import count

    selection = Selection.parse(service, since, until, agent, intent, where)
    if limit is None and output is Format.TEXT:
        limit = _SCREENFUL
    with terminal.spooled_json() as write, reading(db) as connection:
        total = listing.choose_runs(connection, selection, limit)
        if output is Format.JSON:
            write("[")
            for number, part in enumerate(listing.listed_json(connection)):
                write(("," if number else "") + terminal.safe_json(",\n".join(map(mask_text, part))))
            write("]\n")
            return
        rows, stored = list(listing.listed_rows(connection)), scalar(connection, "SELECT count(*) FROM runs")
        shared = shared_starts(connection)
    if rows:
        print_runs(terminal.console(), rows, shared)
    shown = "" if len(rows) == total else f"; these are the latest {len(rows):,} (see --limit)"
    none = f"no runs selected, of {stored:,} in the store" if stored else "no runs; `toolcheck doctor` may say why"
    terminal.note(f"{count(total, 'run')}{shown}" if total else none)
