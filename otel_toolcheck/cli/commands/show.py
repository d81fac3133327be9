"""toolcheck show"""

from enum import StrEnum
from typing import Annotated

import typer

from otel_toolcheck.cli.options import Db


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    EXAMPLE = "example"


def register(app: typer.Typer) -> None:
    app.command()(show)


def show(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run id or a trace id, or the start of one.")],
    db: Db = None,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten long values.")] = False,
    output: Annotated[
        Format, typer.Option("--format", help="How to print it. `example` is an entry for a contract's examples.")
    ] = Format.TEXT,
    conversation: Annotated[
        bool, typer.Option("--conversation", help="With --format example: the run's whole conversation.")
    ] = False,
) -> None:
    """Show one run turn by turn, each request beside its call."""
    from otel_toolcheck import terminal
    from otel_toolcheck.errors import ToolcheckError
    from otel_toolcheck.report.example import example_text
    from otel_toolcheck.report.run_views import print_run
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.runs import find_run, run_details, run_json

    if conversation and output is not Format.EXAMPLE:
        raise ToolcheckError("--conversation goes with --format example")
    with reading(db) as connection:
        if output is Format.EXAMPLE:
            terminal.write_json(example_text(connection, find_run(connection, run), conversation=conversation))
            return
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
