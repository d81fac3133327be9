"""The entry point: gathers the commands, and turns errors into a message and an exit status."""

import logging
import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from otel_toolcheck import advice, process
from otel_toolcheck.cli import commands
from otel_toolcheck.cli.groups import GroupedCommands
from otel_toolcheck.errors import Exit, ToolcheckError
from otel_toolcheck.text import printable

_BROKEN_PIPE = 141  # what a shell reports for a program that SIGPIPE ended


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"toolcheck {version('otel_toolcheck')}")
        raise typer.Exit


def build_app() -> typer.Typer:
    # Plain help: rich would double the start-up time, and read [brackets] in a docstring as markup.
    app = typer.Typer(
        cls=GroupedCommands,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )

    @app.callback()
    def toolcheck(
        version: Annotated[
            bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
        ] = False,
    ) -> None:
        """Check the tool calls of AI agents against contracts. Start with `toolcheck demo`.

        Exit status: 0 passed, 1 a violation or drift, 2 bad usage or input, 3 too little could be judged.
        """

    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(advice.with_db(self.format(record)), lines=True), file=sys.stderr)


def main() -> None:
    process.tune()
    logger = logging.getLogger("otel_toolcheck")
    logger.addHandler(_NoteHandler())
    logger.propagate = False
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        build_app()(prog_name="toolcheck")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_BROKEN_PIPE)
    except (ToolcheckError, OSError) as error:
        print(f"error: {printable(advice.with_db(str(error)), lines=True)}", file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, ToolcheckError) else Exit.BAD_INPUT)
    except Exception:
        # Python's own status for a crash is 1, which here would mean a violation.
        logger.exception("toolcheck failed with an internal error:")
        sys.exit(Exit.NOT_JUDGED)
    finally:
        advice.remember_db(None)
