"""`toolcheck lint`."""

from typing import Annotated

import typer

from otel_toolcheck.cli.options import Db


def register(app: typer.Typer) -> None:
    app.command()(lint)


def lint(
    contracts: Annotated[
        list[str] | None, typer.Argument(metavar="CONTRACTS", help="Contract files, folders or globs.")
    ] = None,
    db: Db = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if there is a warning.")] = False,
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema for editors instead.")] = False,
) -> None:
    """Validate contract files, and run their examples.

    If there is a store, also warn of names, keys and content that it has never recorded.
    """
    from otel_toolcheck.checking.examples import failures
    from otel_toolcheck.checking.lint import warnings
    from otel_toolcheck.checking.loading import load_parts
    from otel_toolcheck.errors import Exit, ToolcheckError
    from otel_toolcheck.rules.editor_schema import editor_schema
    from otel_toolcheck.rules.loading import merged
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.inbox import Inbox
    from otel_toolcheck.store.paths import store_path
    from otel_toolcheck.text import count, printable

    if schema:
        print(editor_schema(), end="")
        return
    if not contracts:
        raise ToolcheckError("name the contract files to validate, as in `toolcheck lint contracts.yaml`")
    parts = load_parts(contracts)
    whole = merged(parts)
    loaded = whole.contracts
    if db or store_path(db).exists() or Inbox(db).files():
        with reading(db) as connection:
            found, against = list(warnings(parts, connection)), f"names looked up in {store_path(db)}"
    else:
        found, against = list(warnings(parts, None)), "no store, so names were not looked up"
    failed = list(failures(parts))
    for line in (*(f"warning: {warning}" for warning in found), *(f"error: {failure}" for failure in failed)):
        print(printable(line))
    totals = [count(len(loaded), "valid contract"), count(len(found), "warning")]
    if whole.waivers:
        totals.insert(1, count(len(whole.waivers), "waiver"))
    if examples := sum(len(contract.examples) for contract in loaded):
        totals.insert(1, f"{examples - len(failed):,} of {count(examples, 'example')} right")
    print(printable(f"{', '.join(totals)} ({against})"))
    raise typer.Exit(Exit.VIOLATION if failed or (strict and found) else Exit.PASSED)
