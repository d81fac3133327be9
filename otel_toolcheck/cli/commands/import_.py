"""toolcheck import"""

from typing import TYPE_CHECKING, Annotated

import typer

from otel_toolcheck.cli.options import Db

if TYPE_CHECKING:
    from otel_toolcheck.store.importing import Imported

_SKIPPED_SHOWN = 3


def register(app: typer.Typer) -> None:
    app.command("import")(import_)


def import_(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE", help="Files, folders or quoted patterns; - is standard input.")
    ],
    db: Db = None,
) -> None:
    """Load trace and log files into the store.

    Reads OTLP, flat span dumps, console output, message histories, `toolcheck export`, and the exports of Langfuse,
    LangSmith, Phoenix, MLflow, Jaeger, Tempo, ClickHouse and CloudWatch, plain or compressed.
    A bad record is reported, the rest is kept, and the exit status is 2. It is 3 if a trace had to be set aside.
    """
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeElapsedColumn

    from otel_toolcheck.errors import Exit, ToolcheckError
    from otel_toolcheck.store.importing import find_sources, import_files
    from otel_toolcheck.terminal import console, note
    from otel_toolcheck.text import count, printable

    sources = find_sources(files, db)
    sizes = [source.size for source in sources]
    stderr = console(stderr=True)
    columns = (TextColumn("Importing"), BarColumn(), DownloadColumn(), TimeElapsedColumn())
    with Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal) as progress:
        task = progress.add_task("", total=None if None in sizes else sum(filter(None, sizes)))
        imported = import_files(db, sources, lambda size: progress.advance(task, size))

    problems = imported.problems
    for line in [*problems.first, *notes_on(imported)]:
        note(printable(line))
    if not imported.spans and not imported.logs:
        raise ToolcheckError("nothing was imported: no span or GenAI log event was found")
    print(_summary(imported))
    if problems.count:
        shown = f" (the first {len(problems.first)} places are above)" if problems.left_out else ""
        raise ToolcheckError(f"{count(problems.count, 'record')} could not be read{shown}; the rest was kept")
    if imported.landed.set_aside:
        raise typer.Exit(Exit.NOT_JUDGED)


def _summary(imported: "Imported") -> str:
    from otel_toolcheck.text import count

    records = [count(imported.spans, "span")] if imported.spans else []
    records += [count(imported.logs, "log event")] if imported.logs else []
    return f"Imported {' and '.join(records)} from {count(imported.files, 'file')}: {imported.outcome}."


def notes_on(imported: "Imported") -> list[str]:
    from otel_toolcheck.text import count

    notes = list(imported.notes)
    if skipped := imported.skipped:
        names = ", ".join(skipped[:_SKIPPED_SHOWN]) + (", …" if len(skipped) > _SKIPPED_SHOWN else "")
        notes.append(f"Skipped {count(len(skipped), 'file')} in no trace format: {names}")
    if imported.ignored_logs:
        notes.append(f"Left out {count(imported.ignored_logs, 'log record')}: only a span's GenAI events are kept.")
    if imported.without_runs:
        scopes = ", ".join(imported.without_runs)
        notes.append(f"Spans from {scopes} gave no run: `toolcheck doctor` says what they would need.")
    if imported.busy:
        notes.append(f"{imported.busy}. What waits is safe in the inbox, and the next command will land it.")
    return notes
