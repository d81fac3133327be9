"""`toolcheck convert`."""

from pathlib import Path
from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(convert)


def convert(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="llmci scenario files, agentsnap goldens, or folders.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new file for the contracts. Default: stdout.")
    ] = None,
) -> None:
    """Turn llmci scenarios and agentsnap goldens into contracts.

    It lists what it could not convert, and what became stricter.
    """
    from otel_toolcheck import terminal
    from otel_toolcheck.cli.outputs import write_file
    from otel_toolcheck.errors import ToolcheckError
    from otel_toolcheck.testing.conversion import Conversion

    if out and out.is_file():
        raise ToolcheckError(f"{out} is there already, and may hold your edits; remove it or name another file")
    conversion = Conversion(files)
    if out:
        write_file(out, conversion.yaml())
    else:
        terminal.write_json(conversion.yaml())  # UTF-8, whatever the locale
    terminal.note("\n".join([*conversion.notes(), conversion.summary()]))
