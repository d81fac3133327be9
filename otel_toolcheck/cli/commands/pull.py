"""toolcheck pull"""

import time
from typing import Annotated

import typer

from otel_toolcheck.cli.commands.import_ import notes_on
from otel_toolcheck.cli.options import Db

# Where there is no terminal for a progress bar, a long pull prints a line this often.
_LINE_SECONDS = 30


def register(app: typer.Typer) -> None:
    app.command()(pull)


def pull(
    backend: Annotated[str, typer.Argument(metavar="BACKEND", help="langfuse, phoenix, jaeger or clickhouse.")],
    url: Annotated[str, typer.Argument(metavar="URL", help="Its address, such as http://localhost:6006.")],
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="ISO 8601, or 2h (ago). Default: where the last pull stopped, else 30d."),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Only runs that started before this.")] = None,
    project: Annotated[str | None, typer.Option(metavar="NAME", help="The project, in Phoenix or Langfuse.")] = None,
    service: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this service. Phoenix keeps none: there, the name to give.")
    ] = None,
    table: Annotated[str | None, typer.Option(metavar="NAME", help="In ClickHouse. Default: otel_traces.")] = None,
    overlap: Annotated[
        str, typer.Option(metavar="DURATION", help="Read this much again, for spans that arrived late.")
    ] = "30m",
    trace_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where run pages link to, with {trace_id} in it.")
    ] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Disregard where the last pull stopped.")] = False,
    db: Db = None,
) -> None:
    """Load spans from Langfuse, Phoenix, Jaeger or ClickHouse.

    It goes on from where it stopped, and pulling twice changes nothing. Credentials come from LANGFUSE_PUBLIC_KEY and
    LANGFUSE_SECRET_KEY, PHOENIX_API_KEY, or CLICKHOUSE_USER and CLICKHOUSE_PASSWORD.
    The exit status is 3 if a part could not be read: the next pull reads it again.
    """
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from otel_toolcheck.errors import Exit, NotJudgedError
    from otel_toolcheck.sources.backends import backend_of
    from otel_toolcheck.sources.backends.base import Options
    from otel_toolcheck.store import pulling
    from otel_toolcheck.terminal import console, note
    from otel_toolcheck.text import count, printable
    from otel_toolcheck.times import iso, parse_duration, parse_time

    source = backend_of(Options(backend.lower(), url, project, service, table, trace_url))
    wanted = pulling.Range(
        parse_time(since, "--since") if since else None,
        parse_time(until, "--until") if until else None,
        parse_duration("0s" if overlap == "0" else overlap, "--overlap"),
    )
    stderr = console(stderr=True)
    columns = (TextColumn("Pulling"), BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn())
    with Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal) as progress:
        task = progress.add_task("", total=1)
        last_line = time.monotonic()

        def show(so_far: pulling.Pulled) -> None:
            nonlocal last_line
            done = (so_far.reached - so_far.since) / (so_far.until - so_far.since)
            said = f"{count(so_far.received, 'span')}, up to {so_far.reached:%Y-%m-%d %H:%M}"
            progress.update(task, completed=done, description=said)
            if not stderr.is_terminal and time.monotonic() - last_line >= _LINE_SECONDS:
                note(f"Pulling: {said}")
                last_line = time.monotonic()

        def say_pause(seconds: float, reason: str) -> None:
            note(f"Trying again in {seconds:.3g} s: {reason}")

        pulled = pulling.pull(db, source, wanted, restart=restart, on_progress=show, on_pause=say_pause)

    imported = pulled.imported
    period = " to ".join(iso(end.replace(microsecond=0)) for end in (pulled.since, pulled.reached))
    if imported.spans:
        print(f"Pulled {count(imported.spans, 'span')} from {source.name}, {period}: {imported.outcome}.")
    elif not pulled.error:
        print(f"Pulled no span from {source.name}, {period}. --since reads further back.")
    if pulled.gap_since:
        note(f"The next pull still goes on from {iso(pulled.gap_since)}, to leave no gap; --restart skips that time.")
    for line in notes_on(imported):
        note(printable(line))
    if pulled.error:
        advice = ". Pull again to read the rest" if pulled.received else ""
        raise NotJudgedError(printable(pulled.error + advice))
    if imported.landed.set_aside:
        raise typer.Exit(Exit.NOT_JUDGED)
