"""The options with which `check` and `drift` read files in place of a store."""

from typing import Annotated

import typer

Spans = Annotated[
    list[str] | None,
    typer.Option(
        "--spans",
        metavar="PATH",
        help="Read trace files, not the store: a file, folder, pattern or s3:// address. May be repeated.",
    ),
]
Spark = Annotated[
    str | None, typer.Option("--spark", metavar="MASTER", help="Share the work on --spans over this Spark cluster.")
]
Findings = Annotated[
    str | None, typer.Option("--findings", metavar="FOLDER", help="Also write every finding there, as Parquet.")
]
