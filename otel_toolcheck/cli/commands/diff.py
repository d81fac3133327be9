"""`toolcheck diff`."""

from typing import Annotated

import typer

from otel_toolcheck.cli.options import Db, Format, OutputFormat


def register(app: typer.Typer) -> None:
    app.command()(diff)


def diff(
    old: Annotated[str, typer.Argument(metavar="RUN", help="The run to compare with: its id, or the start of it.")],
    new: Annotated[str, typer.Argument(metavar="RUN", help="The run to compare.")],
    db: Db = None,
    tolerance: Annotated[
        int, typer.Option(metavar="N", min=0, help="How many steps may be inserted, deleted or replaced.")
    ] = 0,
    ignore_arg: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="An argument to leave out, such as id, items[*].id or search:query."),
    ] = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Compare two runs' requests, calls, arguments and functions.

    Exit status: 0 the same, 1 different, 3 too little was recorded to tell.
    """
    from rich.text import Text

    from otel_toolcheck import terminal
    from otel_toolcheck.diffs.arguments import Ignored
    from otel_toolcheck.diffs.comparison import compare
    from otel_toolcheck.diffs.steps import read_runs
    from otel_toolcheck.errors import Exit
    from otel_toolcheck.report.diff import comparison_json, comparison_lines
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.run_ids import find_run, shared_starts, short_id

    ignored = Ignored(ignore_arg or ())
    with reading(db) as connection:
        ids = [find_run(connection, given) for given in (old, new)]
        runs = {run.run_id: run for run in read_runs(connection, ids, errors=True)}
        shared = shared_starts(connection, ids)
    short = {run_id: short_id(run_id, shared) for run_id in ids}
    comparison = compare(runs[ids[0]], runs[ids[1]], ignored, tolerance)
    doubts = [
        f"{short[key]} is incomplete: {run.incomplete_reason}" for key, run in runs.items() if run.incomplete_reason
    ]
    if not comparison.sides:
        doubts.append("neither the requests nor the calls are recorded whole in both runs")
    if doubts:
        status, conclusion = Exit.NOT_JUDGED, f"Not judged: {'; '.join(doubts)}."
    elif comparison.differs:
        status, conclusion = Exit.VIOLATION, "The runs differ."
    else:
        within = any(side.distance for side in comparison.sides)
        status, conclusion = Exit.PASSED, "The runs agree within the tolerance." if within else "The runs agree."
    if output is Format.JSON:
        head = {"old": ids[0], "new": ids[1], "differs": None if doubts else comparison.differs}
        terminal.print_json(head | {"not_judged": "; ".join(doubts) or None} | comparison_json(comparison))
    else:
        lines = [*comparison_lines(comparison, short[ids[0]], short[ids[1]]), terminal.plain(conclusion, "bold")]
        terminal.console().print(Text("\n").join(lines), soft_wrap=True)
    raise typer.Exit(status)
