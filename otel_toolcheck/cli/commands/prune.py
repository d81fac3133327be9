"""toolcheck prune"""

from datetime import datetime
from typing import Annotated

import typer

from otel_toolcheck.cli.options import Db


def register(app: typer.Typer) -> None:
    app.command()(prune)


def prune(
    older_than: Annotated[
        str | None, typer.Option("--older-than", metavar="TIME", help="An age such as 30d, or an ISO 8601 time.")
    ] = None,
    compact: Annotated[bool, typer.Option("--compact", help="Rewrite the file to give free space back.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
    db: Db = None,
) -> None:
    """Remove old runs from the store.

    A run is removed whole, and a conversation only when all of it is old. To archive, run `toolcheck export` first.
    """
    from otel_toolcheck.errors import ToolcheckError
    from otel_toolcheck.store import compaction
    from otel_toolcheck.store.access import reading, writing
    from otel_toolcheck.store.paths import store_path
    from otel_toolcheck.times import parse_time

    if older_than is None and not compact:
        raise ToolcheckError("give --older-than TIME, --compact, or both")
    before = None if older_than is None else parse_time(older_than, "--older-than")
    if not store_path(db).exists():
        with reading(db):  # a mistyped --db is an error, and does not become a new store
            pass
    if before:
        _remove_old(db, before, dry_run)
    if compact and not dry_run:
        with writing(db) as connection:
            print(f"Rewrote the store, which gave back {compaction.compact(connection, store_path(db)) / 1e6:,.1f} MB.")


def _remove_old(db: Db, before: datetime, dry_run: bool) -> None:
    from otel_toolcheck.store import prune as pruning
    from otel_toolcheck.terminal import note
    from otel_toolcheck.text import count
    from otel_toolcheck.times import iso

    pruned = pruning.prune(db, before, dry_run=dry_run)
    print(
        f"{'Would remove' if dry_run else 'Removed'} {count(pruned.runs, 'run')} from before "
        f"{iso(before.replace(microsecond=0))}: {count(pruned.spans, 'span')} and {count(pruned.logs, 'log event')}."
    )
    if pruned.set_aside_traces or pruned.damaged_files:
        print(
            f"{'Would also remove' if dry_run else 'Also removed'} {count(pruned.set_aside_traces, 'set-aside trace')} "
            f"and {count(pruned.damaged_files, 'damaged inbox file')}."
        )
    if pruned.freed_bytes:
        print(f"The disk was nearly full, so the store gave back {pruned.freed_bytes / 1e6:,.1f} MB.")
    if pruned.spared_runs:
        note(f"Kept {count(pruned.spared_runs, 'older run')} of conversations that went on after that.")
