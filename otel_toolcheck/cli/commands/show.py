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
    """Show one run turn by turn, each request beside its call.

    As text, a trace's id shows every run of the trace.
    """
    from otel_toolcheck import terminal
    from otel_toolcheck.errors import ToolcheckError
    from otel_toolcheck.report.example import example_text
    from otel_toolcheck.report.run_views import print_trace
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.run_ids import find_run
    from otel_toolcheck.store.runs import details_of, run_json, runs_of_trace

    if conversation and output is not Format.EXAMPLE:
        raise ToolcheckError("--conversation goes with --format example")
    with reading(db) as connection:
        run_id = find_run(connection, run)
        if output is Format.EXAMPLE:
            terminal.write_json(example_text(connection, run_id, conversation=conversation))
            return
        in_trace = runs_of_trace(connection, run_id.partition("-")[0])
        is_whole_trace = output is Format.TEXT and "-" not in run_id
        shown = details_of(connection, [row for row in in_trace if is_whole_trace or row["run_id"] == run_id])
    if output is Format.JSON:
        terminal.print_json(run_json(shown[0]))
    else:
        print_trace(terminal.console(), shown, full=full)
    if len(shown) < len(in_trace):
        others = (row["run_id"] for row in in_trace if row["run_id"] != run_id)
        terminal.note(f"other runs in this trace: {', '.join(others)}")
