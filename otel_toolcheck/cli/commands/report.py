"""`toolcheck report`."""

from pathlib import Path
from typing import Annotated

import typer

from otel_toolcheck.cli.options import Agent, Contracts, Db, Intent, MaxUnknown, Service, Since, Until, Where


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The HTML file to write.")],
    contracts: Contracts = None,
    db: Db = None,
    service: Service = None,
    agent: Agent = None,
    intent: Intent = None,
    where: Where = None,
    since: Since = None,
    until: Until = None,
    max_unknown: MaxUnknown = 0.5,
    trace_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Link each run to your tracing backend; {trace_id} is filled in.")
    ] = None,
) -> None:
    """Check runs, and write the result as a self-contained HTML file."""
    from otel_toolcheck.checking.loading import load_contracts
    from otel_toolcheck.errors import ToolcheckError
    from otel_toolcheck.pages import require_extra
    from otel_toolcheck.report.verdicts import conclusion
    from otel_toolcheck.store.paths import store_path
    from otel_toolcheck.store.selection import Selection

    require_extra("toolcheck report")
    from otel_toolcheck.pages.report import build

    out = out.expanduser()
    if out.resolve() in (store_path(db).resolve(), *(Path(source).resolve() for source in contracts or ())):
        raise ToolcheckError(f"--out: the report would overwrite {out}, which it is made from")
    loaded, selection = load_contracts(contracts or ()), Selection.parse(service, since, until, agent, intent, where)
    outcome, html = build(db, loaded, selection, max_unknown, trace_url)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(html.encode())
    except OSError as error:
        raise ToolcheckError(f"--out: cannot write {out}: {error.strerror}") from None
    print(f"Wrote {out}. {conclusion(outcome).plain}")
    raise typer.Exit(outcome.exit_status)
