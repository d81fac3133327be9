"""Files and folders, on this machine or in object storage."""

import contextlib
import fnmatch
import os
import posixpath
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, Self
from urllib.parse import unquote, urlsplit

from otel_toolcheck.errors import ToolcheckError, missing_extra
from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources.files import read_batches
from otel_toolcheck.sources.local import STDIN
from otel_toolcheck.sources.source import ReadReport
from otel_toolcheck.store.importing import find_sources

_ADDRESS = re.compile(r"([A-Za-z][\w+.-]+)://")


@dataclass(frozen=True)
class Place:
    path: str
    address: str | None = field(default=None, repr=False)  # of the object store; it can hold keys
    size: int | None = None  # None for a pipe
    named: bool = True  # asked for by name, and not merely found in a folder

    @classmethod
    def parse(cls, text: str) -> Self:
        if not text:
            raise ToolcheckError("a path is empty")
        if text.startswith("file://"):
            return cls(unquote(urlsplit(text).path))
        if not _ADDRESS.match(text):
            return cls(text if text == STDIN else os.path.abspath(os.path.expanduser(text)))
        address = re.sub(r"^s3a://", "s3://", text)
        return cls(_connect(address)[1].rstrip("/"), address)

    def __str__(self) -> str:
        if self.address:
            return f"{self.address.partition(':')[0]}://{self.path}"
        return "standard input" if self.path == STDIN else self.path

    @property
    def name(self) -> str:
        return str(self)

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=posixpath.join(self.path, name))

    @property
    def _store(self) -> Any:
        return _connect(self.address)[0]

    def exists(self) -> bool:
        return bool(self._store.get_file_info(self.path).type) if self.address else os.path.exists(self.path)

    def names(self) -> list[str]:
        """What a folder holds; nothing if it is not there."""
        if self.address:
            return [info.base_name for info in self._listed(self.path, recursive=False)]
        return os.listdir(self.path) if self.exists() else []

    def files(self) -> list["Place"]:
        """The files that a file, a folder or a pattern stands for, less the hidden ones."""
        if not self.address:
            return [Place(source.path, None, source.size, source.named) for source in find_sources([self.path])]
        files = []
        for match in self._store.get_file_info(self._matches()):
            inside = [] if match.is_file else self._listed(match.path, recursive=True)
            files += [Place(match.path, self.address, match.size)] if match.is_file else []
            files += [
                Place(info.path, self.address, info.size, named=False)
                for info in inside
                if info.is_file and "/." not in info.path.removeprefix(match.path)
            ]
        if not files:
            raise ToolcheckError(f"{self}: no such file or folder, and nothing matches it as a pattern")
        return files

    def _matches(self) -> list[str]:
        first, *parts = self.path.split("/")
        paths = [first]
        for part in parts:
            if "*" not in part:
                paths = [f"{path}/{part}" for path in paths]
                continue
            listed = [info for path in paths for info in self._listed(path, recursive=False)]
            paths = [info.path for info in listed if info.base_name[0] != "." and fnmatch.fnmatch(info.base_name, part)]
        return paths

    def _listed(self, folder: str, *, recursive: bool) -> list[Any]:
        from pyarrow.fs import FileSelector

        selector = FileSelector(folder, allow_not_found=True, recursive=recursive)
        return sorted(self._store.get_file_info(selector), key=lambda info: info.path.split("/"))

    @contextlib.contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        if self.path == STDIN:
            yield sys.stdin.buffer
            return
        with self._store.open_input_stream(self.path, compression=None) if self.address else open(self.path, "rb") as f:
            yield f

    def batches(self, report: ReadReport) -> Iterator[Decoded]:
        """With `name` and `size`, this makes a file a sources.source.Source."""
        with self.opened() as stream:
            yield from read_batches(stream, report, named=self.named)

    def write(self, content: BinaryIO) -> None:
        """A reader sees the whole file or none, however many write it at once."""
        if self.address:
            with self._store.open_output_stream(self.path, compression=None) as upload:
                shutil.copyfileobj(content, upload)
            return
        path = Path(self.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{secrets.token_hex(6)}.unfinished")
        try:
            with draft.open("wb") as copy:
                shutil.copyfileobj(content, copy)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@cache
def _connect(address: str) -> tuple[Any, str]:
    try:
        from pyarrow import ArrowException
        from pyarrow.fs import FileSystem
    except ImportError:
        raise missing_extra("object storage", "spark") from None
    try:
        store, path = FileSystem.from_uri(address)
    except (ArrowException, OSError) as error:
        shown = re.sub(r"://.*@", "://", address).partition("?")[0]
        raise ToolcheckError(f"{shown}: {str(error).replace(address, shown)}") from None
    return store, path
