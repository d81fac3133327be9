"""toolcheck doctor"""

import typer

from otel_toolcheck.cli.options import Agent, Db, Format, Intent, OutputFormat, Service, Since, Until, Where


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def doctor(
    db: Db = None,
    service: Service = None,
    agent: Agent = None,
    intent: Intent = None,
    where: Where = None,
    since: Since = None,
    until: Until = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Show what your instrumentation records, and how to fix gaps."""
    from otel_toolcheck import terminal
    from otel_toolcheck.report.doctor import print_examination
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.doctor import examine
    from otel_toolcheck.store.paths import store_path
    from otel_toolcheck.store.selection import Selection

    selection = Selection.parse(service, since, until, agent, intent, where)
    with reading(db) as connection:
        found = examine(connection, store_path(db), selection)
    if output is Format.JSON:
        terminal.print_json(found)
    else:
        print_examination(terminal.console(), found)
