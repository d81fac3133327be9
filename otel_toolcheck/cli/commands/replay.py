"""`toolcheck replay`."""

from typing import Annotated

import typer

from otel_toolcheck.cli.options import Agent, Db, Format, Intent, OutputFormat, Service, Since, Until, Where


def register(app: typer.Typer) -> None:
    app.command()(replay)


def replay(
    contracts: Annotated[list[str], typer.Argument(metavar="CONTRACTS", help="Contract files, folders or globs.")],
    db: Db = None,
    service: Service = None,
    agent: Agent = None,
    intent: Intent = None,
    where: Where = None,
    since: Since = None,
    until: Until = None,
    max_unknown: Annotated[
        float, typer.Option(metavar="SHARE", min=0, max=1, help="Exit with 3 if more of the calls are unknown.")
    ] = 0.5,
    everything: Annotated[bool, typer.Option("--all", help="List every cause.")] = False,
    output_format: OutputFormat = Format.TEXT,
) -> None:
    """Show what a guard would have refused in the stored runs.

    Exits with 1 if it would have blocked a call, or asked about one.
    """
    from otel_toolcheck import terminal
    from otel_toolcheck.checking.replay import Replayer
    from otel_toolcheck.report.replay import replay_lines
    from otel_toolcheck.rules.loading import merged, read_parts
    from otel_toolcheck.store.selection import Selection
    from otel_toolcheck.store.unlanded import landed_reading
    from otel_toolcheck.text import printable

    replayer, selection = (
        Replayer(merged(read_parts(contracts))),
        Selection.parse(service, since, until, agent, intent, where),
    )
    with landed_reading(db, selection) as (connection, unlanded):
        report = replayer.report(connection, selection)
    report.unlanded = str(unlanded) if unlanded else None
    if output_format == Format.JSON:
        terminal.print_json(report)
    else:
        for line in replay_lines(report, everything=everything):
            print(printable(line))
    raise typer.Exit(report.exit_status(max_unknown))
