"""`toolcheck check`."""

from typing import Annotated

import typer

from otel_toolcheck.cli.options import Db, Format, OutputFormat, Service, Since, Until


def register(app: typer.Typer) -> None:
    app.command()(check)


def check(
    contracts: Annotated[
        list[str] | None, typer.Argument(metavar="CONTRACTS", help="Contract files, folders or globs.")
    ] = None,
    db: Db = None,
    service: Service = None,
    since: Since = None,
    until: Until = None,
    max_unknown: Annotated[
        float,
        typer.Option(metavar="SHARE", min=0, max=1, help="Exit with 3 if more of the contract verdicts are unknown."),
    ] = 0.5,
    everything: Annotated[
        bool, typer.Option("--all", help="List every cause and contract; in JSON, the passing results too.")
    ] = False,
    output_format: OutputFormat = Format.TEXT,
) -> None:
    """Judge runs by contracts and the health checks; with no file, by the health checks alone."""
    from otel_toolcheck.contracts.judging import judge
    from otel_toolcheck.contracts.loading import load_contracts
    from otel_toolcheck.contracts.results import result_batches, summarise
    from otel_toolcheck.report.terminal import spooled_json
    from otel_toolcheck.report.verdicts import json_pieces, print_report
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.selection import Selection

    loaded, selection = load_contracts(contracts or ()), Selection.parse(service, since, until)
    with spooled_json() as write, reading(db) as connection:
        judge(connection, loaded, selection)
        report = summarise(connection, loaded, max_unknown)
        if output_format == Format.JSON:
            for piece in json_pieces(report, result_batches(connection, passes=everything)):
                write(piece)
    if output_format == Format.TEXT:
        print_report(report, everything=everything)
    raise typer.Exit(report.exit_status)
