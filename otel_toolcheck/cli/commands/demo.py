"""`toolcheck demo`."""

from pathlib import Path
from typing import Annotated

import typer

_FOLDER = Path("toolcheck-demo")


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    db: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The store; the contracts go beside it. Default: toolcheck-demo/traces.duckdb."
        ),
    ] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Then open the web pages on the demo's data.")] = False,
) -> None:
    """Run an offline demo: an agent passes, regresses and is caught."""
    from otel_toolcheck.demo.story import tell

    # Not $TOOLCHECK_DB, which is likely to hold real traffic.
    db = (db or _FOLDER / "traces.duckdb").expanduser()
    contracts = tell(db, db.parent)
    if serve:
        from otel_toolcheck.demo.pages import show

        show(db, contracts)
