"""Where a store's files are, and who may read them."""

import os
from pathlib import Path
from typing import IO

StorePath = str | os.PathLike[str]

DEFAULT_DB = "traces.duckdb"
PRIVATE = 0o600


def store_path(db: StorePath | None = None) -> Path:
    """The store's real, absolute path, so that a later chdir or a symlink does not make one store two."""
    return Path(db or os.environ.get("TOOLCHECK_DB") or DEFAULT_DB).expanduser().resolve()


def inbox_path(db: StorePath | None) -> Path:
    path = store_path(db)
    return path.with_name(f"{path.name}.inbox")


def make_inbox(folder: Path) -> None:
    """Make the inbox's folder if it is missing, open to those who may read the store."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    mode = file_mode(folder.with_suffix(""))
    folder.mkdir(mode | (mode & 0o444) >> 2, exist_ok=True)


def file_mode(like: Path) -> int:
    """The permissions for a file that is as open as this file or folder. The owner's alone if there is none."""
    try:
        return like.stat().st_mode & 0o666 | PRIVATE
    except FileNotFoundError:
        return PRIVATE


def open_like(path: Path, mode: str, like: Path) -> IO[bytes]:
    """Open a binary file. If it is new, it is no more open than `like`."""
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, file_mode(like)))
