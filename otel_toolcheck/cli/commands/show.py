"""toolcheck show"""

from typing import Annotated

import typer

from otel_toolcheck.cli.options import Db, Format, OutputFormat


def register(app: typer.Typer) -> None:
    app.command()(show)


def show(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run id or a trace id, or the start of one.")],
    db: Db = None,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten long values.")] = False,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Show one run turn by turn, each request beside its call."""
    from otel_toolcheck import terminal
    from otel_toolcheck.report.run_views import print_run
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.runs import find_run, run_details, run_json

    with reading(db) as connection:
        details = run_details(connection, find_run(connection, run))
        others = connection.execute(
            "SELECT run_id FROM runs WHERE trace_id = ? AND run_id <> ? ORDER BY start_time",
            [details.run["trace_id"], details.run["run_id"]],
        ).fetchall()
    if output is Format.JSON:
        terminal.print_json(run_json(details))
    else:
        print_run(terminal.console(), details, full=full)
    if others:
        terminal.note(f"other runs in this trace: {', '.join(row[0] for row in others)}")
