"""The inbox: a folder of whole files that any number of writers add to. It needs no DuckDB.

A file is JSON lines of one record type, named <time>-<random>-<count>.<spans|logs>.jsonl. The count in the name
tells how much waits without reading anything, and shows a file that lost its end.
"""

import contextlib
import os
import re
import secrets
import time
from collections.abc import Container, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.store.paths import StorePath, inbox_path, make_inbox, open_like

_NAME = re.compile(r"\d+-[0-9a-f]+-(\d+)\.(spans|logs)\.jsonl")
_TRACE_ID = re.compile(rb'"trace_id":"([0-9a-f]{32})"')
# A writer that died leaves a file that nobody was told is safe. A live writer needs far less time than this.
_ABANDONED_AFTER_SECONDS = 3600


class InboxFile(NamedTuple):
    path: Path
    kind: str
    records: int
    size: int

    @property
    def added(self) -> float:
        """When, in seconds since 1970."""
        return added_ns(self.path) / 1e9


def added_ns(file: Path) -> int:
    """When a file was added to an inbox, in nanoseconds since 1970. Now, if its name does not say."""
    digits = file.name.partition("-")[0]
    return int(digits) if digits.isdecimal() else time.time_ns()


class Inbox:
    def __init__(self, db: StorePath | None, *, folder: Path | None = None) -> None:
        self.folder = folder or inbox_path(db)
        self.damaged_folder = self.folder / "damaged"

    def add(self, spans: Sequence[Span] = (), logs: Sequence[LogEvent] = ()) -> None:
        """Return once the records would survive a power cut. Raises OSError, as on a full disk."""
        for kind, records in (("spans", spans), ("logs", logs)):
            if records:
                self.add_lines(kind, msgspec.json.Encoder().encode_lines(records), len(records))

    def add_lines(self, kind: str, lines: bytes, count: int, sync: bool = True) -> Path:
        """As add, for records that are already encoded. Returns the new file.

        Without `sync` it outlives the process, but survives a power cut only after sync_files.
        """
        if not self.folder.is_dir():
            make_inbox(self.folder)
            sync_folder(self.folder.parent)
        name = f"{time.time_ns():020d}-{secrets.token_hex(6)}-{count}.{kind}.jsonl"
        _write_whole(self.folder / name, lines, sync)
        return self.folder / name

    def files(self) -> list[InboxFile]:
        """What waits, oldest first."""
        found = []
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.folder) as entries:
            for entry in entries:
                if named := _NAME.fullmatch(entry.name):
                    with contextlib.suppress(FileNotFoundError):  # landed meanwhile
                        found.append(InboxFile(Path(entry.path), named[2], int(named[1]), entry.stat().st_size))
        return sorted(found)

    def waiting(self) -> int:
        """How many spans and log events wait."""
        return sum(file.records for file in self.files())

    def drop_traces(self, trace_ids: Container[str]) -> None:
        """Rewrite the waiting and the damaged files without the records of these traces. Hold the store meanwhile."""
        for file in [*self.files(), *Inbox(None, folder=self.damaged_folder).files()]:
            lines = file.path.read_bytes().splitlines(keepends=True)
            kept = [line for line in lines if not (own := _TRACE_ID.search(line)) or own[1].decode() not in trace_ids]
            if len(kept) == len(lines):
                continue
            # The count in the name falls by as many, so a file that had lost records still shows it.
            if (records := file.records - len(lines) + len(kept)) > 0 or kept:
                stem = file.path.name.rpartition("-")[0]
                _write_whole(file.path.with_name(f"{stem}-{max(records, 0)}.{file.kind}.jsonl"), b"".join(kept))
            file.path.unlink()

    def keep_as_damaged(self, file: InboxFile) -> Path:
        self.damaged_folder.mkdir(exist_ok=True)
        return file.path.rename(self.damaged_folder / file.path.name)

    def damaged(self) -> list[Path]:
        return sorted(self.damaged_folder.glob("*"))

    def sweep(self) -> None:
        """Remove what dead writers left half written."""
        for path in self.folder.glob("*.part"):
            with contextlib.suppress(OSError):
                if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    path.unlink()


def sync_files(files: Sequence[Path]) -> None:
    """Wait until these files of one inbox are on the disk. Those that have been landed meanwhile are."""
    for path in files:
        with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:
            os.fsync(file.fileno())
    if files:
        with contextlib.suppress(FileNotFoundError):
            sync_folder(files[0].parent)


def _write_whole(path: Path, lines: bytes, sync: bool = True) -> None:
    unfinished = path.with_name(f"{path.name}.part")
    try:
        with open_like(unfinished, "wb", path.parent) as file:
            file.write(lines)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        unfinished.rename(path)
    except BaseException:
        with contextlib.suppress(OSError):
            unfinished.unlink()
        raise
    if sync:
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    if os.name == "nt":  # Windows cannot open a folder, and journals renames itself
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
