"""The store's version, and the migrations that bring an older one up to date."""

from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.sql import QUERIES, query
from otel_toolcheck.store import settings
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.rebuild import MODEL_VERSION, rebuild

# Numbered files, applied in order. The schema version is how many have been applied; a released one never changes.
MIGRATIONS = sorted(f"store/{path.stem}" for path in (QUERIES / "store").glob("[0-9]*.sql"))


def is_current(connection: Connection, path: Path) -> bool:
    return _versions(connection, path) == (len(MIGRATIONS), MODEL_VERSION)


def bring_up_to_date(connection: Connection, path: Path) -> None:
    """Create or migrate, in one transaction, and then rebuild the model if spans are now read differently."""
    schema_version, model_version = _versions(connection, path)
    if (schema_version, model_version) == (len(MIGRATIONS), MODEL_VERSION):
        return
    with transaction(connection):
        for migration in MIGRATIONS[schema_version:]:
            connection.execute(query(migration))
        settings.put(connection, "schema_version", str(len(MIGRATIONS)))
    if model_version != MODEL_VERSION:
        rebuild(connection, path)


def _versions(connection: Connection, path: Path) -> tuple[int, int]:
    try:
        stored = settings.read(connection)
    except (duckdb.CatalogException, duckdb.BinderException):
        stored = {}
    if "schema_version" not in stored:
        if connection.execute("SELECT 1 FROM duckdb_tables() WHERE NOT temporary").fetchall():
            raise ToolcheckError(f"{path} is a DuckDB file with other tables in it, not a toolcheck store")
        return 0, 0
    found = int(stored["schema_version"]), int(stored.get("model_version", 0))
    if found[0] > len(MIGRATIONS) or found[1] > MODEL_VERSION:
        raise ToolcheckError(
            f"{path} was written by a newer toolcheck (schema version {found[0]}.{found[1]}; this one knows "
            f"{len(MIGRATIONS)}.{MODEL_VERSION}). Upgrade toolcheck; the store was not changed"
        )
    return found
