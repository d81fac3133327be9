"""toolcheck settings, and toolcheck rebuild"""

from typing import Annotated

import typer

from otel_toolcheck.cli.options import Db, Format, OutputFormat


def register(app: typer.Typer) -> None:
    app.command()(settings)
    app.command()(rebuild)


def settings(
    changes: Annotated[list[str] | None, typer.Argument(metavar="KEY=VALUE", help="KEY= resets one.")] = None,
    db: Db = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Show or change the store's settings.

    intent_attribute and conversation_attribute name the span or resource attributes that hold a run's intent and
    conversation id. final_tools lists, with commas, the tools on which an agent ends without another model call.
    A change of these applies to stored runs too. conversation_idle is how long a conversation must be quiet
    to have ended. sql_timeout is how long a query in a contract may run. mask_secrets=true masks the secrets in
    spans that land from now on.
    """
    from otel_toolcheck import terminal
    from otel_toolcheck.store import settings as stored
    from otel_toolcheck.store.access import reading, writing
    from otel_toolcheck.store.connections import transaction
    from otel_toolcheck.text import printable

    if wanted := stored.parse_changes(changes or []):
        with writing(db) as connection, transaction(connection):
            before = stored.read(connection)
            for key, value in wanted.items():
                stored.put(connection, key, value)
            if any(key.endswith(("_attribute", "_tools")) and before[key] != value for key, value in wanted.items()):
                stored.put(connection, "model_version", "0")  # so opening the store, below, rebuilds it
    with reading(db) as connection:
        current = {key: value for key, value in stored.read(connection).items() if key in stored.DEFAULTS}
    if output is Format.JSON:
        terminal.print_json(current)
    else:
        print("\n".join(printable(f"{key}={value}") for key, value in current.items()))


def rebuild(db: Db = None) -> None:
    """Rebuild all runs from the stored spans."""
    from otel_toolcheck.store import rebuild as rebuilding
    from otel_toolcheck.store.access import reading, writing
    from otel_toolcheck.store.paths import store_path
    from otel_toolcheck.store.rows import scalar
    from otel_toolcheck.text import count

    with reading(db):  # refuses a store that is not there, which writing would create
        pass
    with writing(db) as connection:
        rebuilding.rebuild(connection, store_path(db))
        print(f"rebuilt {count(scalar(connection, 'SELECT count(*) FROM runs'), 'run')}")
