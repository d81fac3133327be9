"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from otel_toolcheck.advice import remember_db


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Db = Annotated[
    Path | None,
    typer.Option(
        "--db", metavar="FILE", callback=remember_db, help="The store. Default: $TOOLCHECK_DB, then traces.duckdb."
    ),
]
Service = Annotated[str | None, typer.Option("--service", metavar="NAME", help="Only this service's runs.")]
Agent = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Only this agent's runs.")]
Intent = Annotated[str | None, typer.Option("--intent", metavar="NAME", help="Only runs with this intent.")]
Where = Annotated[
    list[str] | None,
    typer.Option("--where", metavar="KEY=VALUE", help="Only runs with this attribute, such as user.id=42. Repeatable."),
]
Since = Annotated[
    str | None,
    typer.Option("--since", metavar="TIME", help="Only runs that started at or after this: ISO 8601, or 2h (ago)."),
]
Until = Annotated[str | None, typer.Option("--until", metavar="TIME", help="Only runs that started before this.")]
OutputFormat = Annotated[Format, typer.Option("--format", help="How to print the result.")]
Contracts = Annotated[list[str] | None, typer.Argument(metavar="CONTRACTS", help="Contract files, folders or globs.")]
MaxUnknown = Annotated[
    float, typer.Option(metavar="SHARE", min=0, max=1, help="Exit with 3 if more of the contract verdicts are unknown.")
]
