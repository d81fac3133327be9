"""toolcheck retry"""

from typing import Annotated

import typer

from otel_toolcheck.cli.options import Db


def register(app: typer.Typer) -> None:
    app.command()(retry)


def retry(
    traces: Annotated[
        list[str] | None, typer.Argument(metavar="TRACE", help="Trace ids, or their beginnings. Default: all.")
    ] = None,
    db: Db = None,
) -> None:
    """Try again to store the traces that were set aside.

    `toolcheck doctor` lists them. One that is past a limit needs more memory, such as TOOLCHECK_MEMORY=4GB.
    The exit status is 3 if any is still set aside.
    """
    from otel_toolcheck.errors import Exit, ToolcheckError
    from otel_toolcheck.store import rebuild
    from otel_toolcheck.store.access import reading, writing
    from otel_toolcheck.store.paths import store_path
    from otel_toolcheck.store.set_aside import SetAside
    from otel_toolcheck.text import count, printable

    with reading(db):  # refuses a store that is not there, which writing would create
        pass
    wanted = [trace.trace_id for trace in SetAside(db).traces()]
    for start in traces or ():
        if not any(trace_id.startswith(start.lower()) for trace_id in wanted):
            raise ToolcheckError(f"no trace that was set aside has the id {start!r}; `toolcheck doctor` lists them")
    if traces:
        wanted = [trace_id for trace_id in wanted if trace_id.startswith(tuple(map(str.lower, traces)))]
    failed = 0
    for trace_id in wanted:
        with writing(db) as connection:
            if reason := rebuild.retry(connection, store_path(db), trace_id):
                failed += 1
                print(printable(f"{trace_id} is still set aside: {reason}"))
    print(f"Landed {len(wanted) - failed:,} of {count(len(wanted), 'trace')}." if wanted else "Nothing is set aside.")
    if failed:
        raise typer.Exit(Exit.NOT_JUDGED)
