"""`toolcheck check`."""

from typing import Annotated

import typer

from otel_toolcheck.cli.options import (
    Agent,
    Contracts,
    Db,
    Format,
    Intent,
    MaxUnknown,
    OutputFormat,
    Service,
    Since,
    Until,
    Where,
)
from otel_toolcheck.cli.outputs import Junit, Markdown, write_file
from otel_toolcheck.scale.options import Findings, Spans, Spark


def register(app: typer.Typer) -> None:
    app.command()(check)


def check(
    contracts: Contracts = None,
    db: Db = None,
    spans: Spans = None,
    spark: Spark = None,
    findings: Findings = None,
    service: Service = None,
    agent: Agent = None,
    intent: Intent = None,
    where: Where = None,
    since: Since = None,
    until: Until = None,
    max_unknown: MaxUnknown = 0.5,
    everything: Annotated[
        bool, typer.Option("--all", help="List every cause and contract; in JSON, the passing results too.")
    ] = False,
    output_format: OutputFormat = Format.TEXT,
    junit: Junit = None,
    markdown: Markdown = None,
) -> None:
    """Check runs against contracts and the health checks.

    With no contract file, only the health checks run.
    """
    from otel_toolcheck.checking.gate import judge_gate
    from otel_toolcheck.checking.loading import load_contracts
    from otel_toolcheck.checking.results import result_batches
    from otel_toolcheck.report.verdicts import json_pieces, print_report
    from otel_toolcheck.scale.findings import FindingsFolder
    from otel_toolcheck.scale.source import Source, needs_conversations
    from otel_toolcheck.store.selection import Selection
    from otel_toolcheck.terminal import spooled_json

    loaded, selection = load_contracts(contracts or ()), Selection.parse(service, since, until, agent, intent, where)
    source, folder = Source(db, spans, spark), None if findings is None else FindingsFolder.claim(findings)
    opened = source.opened(selection, files=bool(folder), conversations=needs_conversations(loaded))
    with spooled_json() as write, opened as (connection, shards):
        if shards:
            from otel_toolcheck.scale.checking import Check, check_shards

            wanted = Check(loaded, selection, max_unknown, folder, output_format == Format.JSON, everything)
            report, batches = check_shards(shards, wanted)
        else:
            report = judge_gate(connection, loaded, selection, max_unknown, source.unlanded)
            batches = result_batches(connection, passes=everything)
            if folder:
                folder.write(connection)
                folder.finish()
        if output_format == Format.JSON:
            for piece in json_pieces(report, batches):
                write(piece)
    if output_format == Format.TEXT:
        print_report(report, everything=everything)
    if junit or markdown:
        from otel_toolcheck.report.junit import check_junit
        from otel_toolcheck.report.markdown import check_markdown

        for path, render in ((junit, check_junit), (markdown, check_markdown)):
            if path:
                write_file(path, render(report))
    source.require_whole()
    raise typer.Exit(report.exit_status)
