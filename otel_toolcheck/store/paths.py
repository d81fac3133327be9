"""Where a store's files are."""

import os
from pathlib import Path

StorePath = str | os.PathLike[str]

DEFAULT_DB = "traces.duckdb"


def store_path(db: StorePath | None = None) -> Path:
    """The store's real, absolute path, so that a later chdir or a symlink does not make one store two."""
    return Path(db or os.environ.get("TOOLCHECK_DB") or DEFAULT_DB).expanduser().resolve()


def inbox_path(db: StorePath | None) -> Path:
    path = store_path(db)
    return path.with_name(f"{path.name}.inbox")
