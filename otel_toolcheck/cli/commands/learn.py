"""`toolcheck learn`."""

from pathlib import Path
from typing import Annotated

import typer

from otel_toolcheck.advice import command
from otel_toolcheck.cli.options import Agent, Db, Intent, Service, Since, Until, Where


def register(app: typer.Typer) -> None:
    app.command()(learn)


def learn(
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write. Default: standard output.")] = None,
    db: Db = None,
    service: Service = None,
    agent: Agent = None,
    intent: Intent = None,
    where: Where = None,
    since: Since = None,
    until: Until = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also draft the sequence, and rules for read-only tools.")
    ] = False,
    side_effect: Annotated[
        list[str] | None, typer.Option(metavar="TOOL", help="This tool changes something. Repeatable; * is any text.")
    ] = None,
    read_only: Annotated[
        list[str] | None, typer.Option(metavar="TOOL", help="This tool changes nothing. Repeatable; * is any text.")
    ] = None,
    min_runs: Annotated[int, typer.Option(metavar="N", min=1, help="Skip an agent's intent with fewer runs.")] = 1,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Draft a contract for each agent and intent from stored runs."""
    from otel_toolcheck import terminal
    from otel_toolcheck.errors import ToolcheckError
    from otel_toolcheck.learn.draft import draft, refuse_to_replace, save
    from otel_toolcheck.learn.evidence import gather
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.paths import store_path
    from otel_toolcheck.store.selection import Selection
    from otel_toolcheck.text import printable

    selection = Selection.parse(service, since, until, agent, intent, where)
    if out:
        if out.resolve() == store_path(db).resolve():
            raise ToolcheckError(f"{out} is the store; give --out another name, such as contracts.yaml")
        refuse_to_replace(out, force=force)
    with reading(db) as connection:
        evidence = gather(connection, selection, paths=strict)
    drafted = draft(
        evidence, strict=strict, side_effect=side_effect or (), read_only=read_only or (), min_runs=min_runs
    )
    if out:
        save(drafted.text, out, force=force)
        print(printable(f"Wrote {drafted.summary} to {out}. Read them, then run `{command('check', out)}`."))
    else:
        terminal.write_json(drafted.text)  # like JSON, YAML is UTF-8 whatever the locale says
    for note in drafted.notes:
        terminal.note(note)
