"""The files that `check` and `eval` write for CI."""

import os
from pathlib import Path
from typing import Annotated

import typer

from otel_toolcheck.errors import ToolcheckError


def writable(path: Path | None) -> Path | None:
    """Return the path, or raise if it cannot be written, so that a command fails before it does its work."""
    if path is not None:
        nearest = next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())
        if nearest.is_dir() == path.exists() or not os.access(nearest, os.W_OK):
            raise ToolcheckError(f"cannot write a file at {path}")
    return path


def write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


Junit = Annotated[
    Path | None, typer.Option("--junit", metavar="FILE", callback=writable, help="Also write JUnit XML here.")
]
Markdown = Annotated[
    Path | None,
    typer.Option("--markdown", metavar="FILE", callback=writable, help="Also write Markdown for a pull request here."),
]
