"""toolcheck export"""

from pathlib import Path
from typing import Annotated

import typer

from otel_toolcheck.cli.options import Agent, Db, Intent, Service, Since, Until, Where


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write to, or to add to.")],
    db: Db = None,
    service: Service = None,
    agent: Agent = None,
    intent: Intent = None,
    where: Where = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Write the store's spans and log events as Parquet.

    It adds only what the folder lacks, so one folder serves as backup and archive. `toolcheck import DIR` restores it.
    """
    from otel_toolcheck.errors import NotJudgedError, StoreBusyError
    from otel_toolcheck.store import export as exporting
    from otel_toolcheck.store.access import land
    from otel_toolcheck.store.selection import Selection
    from otel_toolcheck.store.set_aside import SetAside
    from otel_toolcheck.text import count, printable

    selection = Selection.parse(service, since, until, agent, intent, where)
    # Other readers go on without the spans in the inbox, but a backup must say that it is incomplete.
    behind = None
    try:
        land(db)
    except StoreBusyError as busy:
        behind = busy
    exported = exporting.export(db, out, selection)
    print(
        f"Exported {count(exported.added['spans'], 'span')} and {count(exported.added['log_events'], 'log event')} "
        f"to {printable(str(out))} in {count(exported.files, 'new file')}; {exported.known:,} were already there."
    )
    if behind:
        raise StoreBusyError(f"what waits in the inbox may be missing from this export: {behind}")
    if aside := SetAside(db).trace_ids():
        raise NotJudgedError(f"this export lacks {count(len(aside), 'trace')} set aside: see `toolcheck doctor`")
