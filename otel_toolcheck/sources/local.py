"""Files on this machine, and standard input, as sources."""

import contextlib
import glob
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources.files import read_batches
from otel_toolcheck.sources.source import ReadReport

STDIN = "-"


class LocalFile(NamedTuple):
    path: str
    named: bool = True  # asked for by name, and not merely found in a folder

    @property
    def name(self) -> str:
        return "standard input" if self.path == STDIN else self.path

    @property
    def size(self) -> int | None:
        return os.path.getsize(self.path) if self.path != STDIN and os.path.isfile(self.path) else None

    def batches(self, report: ReadReport) -> Iterator[Decoded]:
        with contextlib.nullcontext(sys.stdin.buffer) if self.path == STDIN else open(self.path, "rb") as file:
            for batch in read_batches(file, report, named=self.named):
                report.bytes_read = file.tell() if file.seekable() else 0
                yield batch


def find_files(arguments: Sequence[str], exclude: set[Path]) -> list[LocalFile]:
    """The files that paths, folders and patterns stand for, each once. Raises ToolcheckError if one finds none.

    In a folder, hidden files and the resolved paths in `exclude` are left out.
    """
    files: dict[str, LocalFile] = {}
    for argument in arguments:
        path = os.path.expanduser(argument)
        literal = path == STDIN or os.path.lexists(path)
        matches = [path] if literal else sorted(glob.glob(path, recursive=True))
        if not matches:
            raise ToolcheckError(f"{argument}: no such file or folder, and nothing matches it as a pattern")
        for match in matches:
            found = _walk(match, exclude) if match != STDIN and os.path.isdir(match) else [LocalFile(match)]
            for file in found:
                files.setdefault(os.path.realpath(file.path), file)
    return list(files.values())


def _walk(top: str, exclude: set[Path]) -> Iterator[LocalFile]:
    def wanted(folder: str, names: list[str]) -> list[str]:
        visible = (name for name in names if not name.startswith("."))
        return sorted(name for name in visible if Path(folder, name).resolve() not in exclude)

    def fail(error: OSError) -> None:
        raise error

    visited = set()
    for folder, folders, files in os.walk(top, onerror=fail, followlinks=True):
        real = os.path.realpath(folder)
        folders[:] = [] if real in visited else wanted(folder, folders)
        visited.add(real)
        paths = (os.path.join(folder, name) for name in wanted(folder, files))
        yield from (LocalFile(path, named=False) for path in paths if os.path.isfile(path))
