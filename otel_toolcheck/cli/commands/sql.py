"""toolcheck sql"""

import sys
from typing import Annotated

import typer

from otel_toolcheck.cli.options import Agent, Db, Format, Intent, OutputFormat, Service, Since, Until, Where

_MOST_TEXT_ROWS = 1000


def register(app: typer.Typer) -> None:
    app.command()(sql)


def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="One SELECT, a .sql file, or - for standard input.")],
    db: Db = None,
    service: Service = None,
    agent: Agent = None,
    intent: Intent = None,
    where: Where = None,
    since: Since = None,
    until: Until = None,
    output: OutputFormat = Format.TEXT,
    timeout: Annotated[
        str | None,
        typer.Option("--timeout", metavar="LENGTH", help="Stop after this long, such as 30s, and exit with 3."),
    ] = None,
) -> None:
    """Query the store, read-only.

    The tables are runs, llm_calls, tool_requests, tool_calls, user_messages, tool_definitions and spans;
    try "DESCRIBE runs".
    The filters, such as --service and --since, narrow them to the matching runs.
    """
    from pathlib import Path

    from otel_toolcheck import process, terminal
    from otel_toolcheck.report import query_results
    from otel_toolcheck.store import ad_hoc
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.selection import Selection
    from otel_toolcheck.store.settings import parse_timeout
    from otel_toolcheck.textfiles import read_text

    selection = Selection.parse(service, since, until, agent, intent, where)
    if timeout and timeout.replace(".", "", 1).isdecimal():
        timeout += "s"  # a bare number is seconds, as for the timeout command
    limit = None if timeout is None else parse_timeout(timeout, "--timeout")
    if query == "-":
        query = sys.stdin.read().removeprefix("\ufeff")
    elif query.endswith(".sql") and "\n" not in query and (" " not in query or Path(query).is_file()):
        query = read_text(Path(query))
    with terminal.spooled_json() as write, reading(db) as connection:
        ad_hoc.narrow(connection, selection)
        with process.dying_of_ctrl_c(), ad_hoc.running(connection, query, limit) as result:
            if output is Format.JSON:
                query_results.write_json(result, write)
                return
            table, more = query_results.as_table(result, _MOST_TEXT_ROWS)
    terminal.console().print(table)
    if more:
        terminal.note(f"only the first {_MOST_TEXT_ROWS:,} rows are shown; --format json gives all")
