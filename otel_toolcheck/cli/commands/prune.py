"""toolcheck prune"""

from typing import Annotated

import typer

from otel_toolcheck.cli.options import Db


def register(app: typer.Typer) -> None:
    app.command()(prune)


def prune(
    older_than: Annotated[
        str, typer.Option("--older-than", metavar="TIME", help="An age such as 30d, or an ISO 8601 time.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
    db: Db = None,
) -> None:
    """Remove old runs from the store.

    A run is removed whole, and a conversation only when all of it is old. To archive, run `toolcheck export` first.
    """
    from otel_toolcheck.store import prune as pruning
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.paths import store_path
    from otel_toolcheck.terminal import note
    from otel_toolcheck.text import count
    from otel_toolcheck.times import iso, parse_time

    before = parse_time(older_than, "--older-than")
    if not store_path(db).exists():
        with reading(db):  # a mistyped --db is an error, and does not become a new store
            pass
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
