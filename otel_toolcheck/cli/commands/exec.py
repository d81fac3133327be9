"""toolcheck exec"""

import os
import sys
from enum import StrEnum
from typing import Annotated

import typer

from otel_toolcheck.cli.options import Db


class Level(StrEnum):
    NAMES = "names"
    ARGS = "args"
    ALL = "all"


def register(app: typer.Typer) -> None:
    @app.command("exec", context_settings={"allow_interspersed_args": False})
    def execute(
        command: Annotated[list[str], typer.Argument(metavar="-- COMMAND", show_default=False)],
        db: Db = None,
        endpoint: Annotated[
            str | None, typer.Option(metavar="URL", help="Send OTLP here instead. Default: $TOOLCHECK_ENDPOINT.")
        ] = None,
        service: Annotated[str | None, typer.Option(metavar="NAME", help="The service's name.")] = None,
        capture: Annotated[Level | None, typer.Option(help="How much to record. Default: args.")] = None,
        results: Annotated[
            list[str] | None, typer.Option(metavar="TOOL", help="Also record this tool's results; * matches any text.")
        ] = None,
        questions: Annotated[bool, typer.Option("--questions", help="Also record what the user says.")] = False,
    ) -> None:
        """Run a Python program and record it, with no code change.

        The Python processes that it starts are recorded too. At its end, a line on stderr says how many runs were.
        The program replaces this process, so its signals and exit status are its own.
        """
        import subprocess

        from otel_toolcheck.capture import summary
        from otel_toolcheck.capture.launch import environment
        from otel_toolcheck.errors import ToolcheckError

        if db and endpoint:
            raise ToolcheckError("give --db or --endpoint, not both")
        variables = environment(db, endpoint=endpoint)
        variables[summary.VARIABLE] = summary.WANTED
        if service:
            variables["OTEL_SERVICE_NAME"] = service
        if capture:
            variables["TOOLCHECK_CAPTURE"] = capture.value
        if results:
            variables["TOOLCHECK_RESULTS"] = ",".join(results)
        if questions:
            variables["TOOLCHECK_QUESTIONS"] = "true"
        sys.stdout.flush()
        try:
            if os.name == "nt":  # where exec would return to the shell at once
                raise typer.Exit(subprocess.call(command, env=variables))
            os.execvpe(command[0], command, variables)
        except OSError as error:
            hint = f"; try `toolcheck exec -- python {command[0]}`" if command[0].endswith(".py") else ""
            raise ToolcheckError(f"cannot run {command[0]}: {error.strerror}{hint}") from None
