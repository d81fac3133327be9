"""toolcheck forget"""

import sys
from typing import Annotated

import typer

from otel_toolcheck.cli.options import Db

_OUT_OF_REACH = (
    "Not reached: earlier exports, reports and backups, notifications that were sent, the files and backends that "
    "these traces came from, and blocks that the file system has freed but not yet overwritten."
)


def register(app: typer.Typer) -> None:
    app.command()(forget)


def forget(
    conversations: Annotated[
        list[str] | None, typer.Option("--conversation", metavar="ID", help="A conversation. Repeatable.")
    ] = None,
    runs: Annotated[list[str] | None, typer.Option("--run", metavar="ID", help="A run or a trace. Repeatable.")] = None,
    where: Annotated[
        list[str] | None,
        typer.Option("--where", metavar="KEY=VALUE", help="An attribute, such as user.id=42. Repeatable."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    db: Db = None,
) -> None:
    """Erase conversations or runs for good.

    Each matching trace is removed whole, the store's file is rewritten without it, and what arrives of it later is
    dropped. The exit status is 3 if nothing matches.
    """
    from otel_toolcheck.errors import NotJudgedError, ToolcheckError
    from otel_toolcheck.store import forget as forgetting
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.inbox import Inbox
    from otel_toolcheck.store.paths import store_path
    from otel_toolcheck.store.selection import parse_where, values_by_key
    from otel_toolcheck.terminal import note
    from otel_toolcheck.text import count
    from otel_toolcheck.watch.mentions import drop_mentions

    if sum(map(bool, (conversations, runs, where))) != 1:
        raise ToolcheckError("say what to forget with one of --conversation ID, --run ID and --where KEY=VALUE")
    attributes = values_by_key(parse_where(where))
    path = store_path(db)
    if not path.exists():
        with reading(db):  # a mistyped --db is an error, and does not become a new store
            pass
    found = forgetting.find(path, forgetting.Criteria(runs or (), conversations or (), attributes))
    if not found.trace_ids and not found.is_unfinished:
        raise NotJudgedError("no trace matches, so nothing was erased")
    what = f"{count(len(found.trace_ids), 'trace')} with {count(found.runs, 'run')}"
    if found.runs_left:
        note(
            f"This leaves {count(found.runs_left, 'other run')} of the same conversations, and a later run can repeat "
            "what was said before. To erase a conversation whole, use --conversation."
        )
    if found.trace_ids and not yes:
        if not sys.stdin.isatty():
            raise ToolcheckError(f"this would erase {what} for good; add --yes to do so")
        if not typer.confirm(f"Erase {what} for good?", err=True):
            raise ToolcheckError("nothing was erased")
    forgetting.erase(path, found.trace_ids, drop_mentions)
    print(f"Erased {what}." if found.trace_ids else "Finished an earlier erasure. No further trace matches.")
    note(_OUT_OF_REACH)
    if damaged := Inbox(path).damaged():
        note(f"Unreadable lines in {count(len(damaged), 'damaged inbox file')} stay: see `toolcheck doctor`.")
