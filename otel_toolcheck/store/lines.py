"""JSON lines on their way to DuckDB."""

import os
import tempfile
import weakref
from collections.abc import Iterable
from itertools import compress
from pathlib import Path

# From this size on, reading a file beats binding a string.
_FILE_FROM_BYTES = 1 << 20
_MAX_LINE_BYTES = 1 << 30
_DEFAULT_LINE_BYTES = 1 << 24


class Lines:
    """In memory while they are few, and then in a temporary file that lasts as long as this object."""

    def __init__(self, lines: bytes = b"") -> None:
        self.size = 0
        self.file: Path | None = None
        self.line_room = _DEFAULT_LINE_BYTES  # DuckDB allocates for the longest line that it is told to expect
        self._unwritten = b""
        self.add(lines)

    def add(self, lines: bytes) -> None:
        self.size += len(lines)
        if _has_long_line(lines):
            self.line_room = min(max(len(lines), self.line_room), _MAX_LINE_BYTES)
        self._unwritten += lines
        if self.size >= _FILE_FROM_BYTES:
            try:
                with (self.file or self._make_file()).open("ab") as file:
                    file.write(self._unwritten)
            except OSError as error:
                raise OSError(error.errno, error.strerror, f"a temporary file in {tempfile.gettempdir()}") from None
            self._unwritten = b""

    def read(self) -> bytes:
        return self.file.read_bytes() if self.file else self._unwritten

    def only(self, wanted: Iterable[bool]) -> bytes:
        """The lines that `wanted`, which has an item for each, is true for."""
        return b"".join(compress(self.read().splitlines(keepends=True), wanted))

    def _make_file(self) -> Path:
        descriptor, name = tempfile.mkstemp(prefix="toolcheck-", suffix=".jsonl")
        if (opened := Path(f"/proc/self/fd/{descriptor}")).exists():  # with no name, even a kill leaves nothing behind
            os.unlink(name)
            self.file = opened
            weakref.finalize(self, os.close, descriptor).atexit = False
        else:
            os.close(descriptor)
            self.file = Path(name)
            weakref.finalize(self, self.file.unlink, missing_ok=True)
        return self.file


def _has_long_line(lines: bytes) -> bool:
    half = _DEFAULT_LINE_BYTES // 2
    return any(lines.find(b"\n", start, start + half) < 0 for start in range(0, len(lines) - half, half))
