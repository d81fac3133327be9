"""JSON lines on their way to DuckDB."""

import io
import os
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from itertools import accumulate, compress, groupby
from pathlib import Path

# From this size on, reading a file beats binding a string.
_FILE_FROM_BYTES = 1 << 20
_READ_BYTES = 64 << 10
_MAX_LINE_BYTES = 1 << 30
_DEFAULT_LINE_BYTES = 1 << 24


class Lines:
    """A buffer of JSON lines that spills to a temporary file once it is large. The file goes with the object."""

    def __init__(self, lines: bytes = b"") -> None:
        self.size = 0
        self.line_room = _DEFAULT_LINE_BYTES  # DuckDB allocates for the longest line that it is told to expect
        self._file: Path | None = None
        self._unwritten = b""
        self.add(lines)

    @property
    def is_large(self) -> bool:
        return self.size >= _FILE_FROM_BYTES

    @property
    def file(self) -> Path:
        """A file that holds all the lines so far."""
        return self._write()

    def add(self, lines: bytes) -> None:
        if self.is_large and lines:
            self._write()
        self.size += len(lines)
        if has_line_over(lines, _DEFAULT_LINE_BYTES):
            self.line_room = min(max(len(lines), self.line_room), _MAX_LINE_BYTES)
        self._unwritten += lines

    def read(self) -> bytes:
        return (self._file.read_bytes() if self._file else b"") + self._unwritten

    def only(self, wanted: Iterable[bool]) -> "Lines":
        """The lines that `wanted`, which has an item for each, is true for."""
        return Lines(b"".join(compress(io.BytesIO(self.read()), wanted)))

    def sorted_by(self, keys: Sequence[str]) -> "Lines":
        """The lines in the order of `keys`, which has one for each. Unchanged if already grouped by key."""
        if not self.is_large or len(set(keys)) == len(list(groupby(keys))):
            return self
        ordered = Lines()
        ordered.size, ordered.line_room = self.size, self.line_room
        with self.file.open("rb", buffering=_READ_BYTES) as source, ordered.file.open("ab") as target:
            ends = list(accumulate(map(len, source), initial=0))
            for number in sorted(range(len(keys)), key=keys.__getitem__):
                source.seek(ends[number])
                target.write(source.read(ends[number + 1] - ends[number]))
        return ordered

    def _write(self) -> Path:
        try:
            self._file = self._file or _temporary_file(self)
            with self._file.open("ab") as file:
                file.write(self._unwritten)
        except OSError as error:
            raise OSError(error.errno, error.strerror, f"a temporary file in {tempfile.gettempdir()}") from None
        self._unwritten = b""
        return self._file


def _temporary_file(owner: object) -> Path:
    descriptor, name = tempfile.mkstemp(prefix="toolcheck-", suffix=".jsonl")
    if (opened := Path(f"/proc/self/fd/{descriptor}")).exists():  # with no name, even a kill leaves nothing behind
        os.unlink(name)
        weakref.finalize(owner, os.close, descriptor).atexit = False
        return opened
    os.close(descriptor)
    weakref.finalize(owner, Path(name).unlink, missing_ok=True)
    return Path(name)


def has_line_over(lines: bytes, size: int) -> bool:
    """Whether a line may be longer than `size`. A quick test, which can also be true of one half as long."""
    half = size // 2
    return any(lines.find(b"\n", start, start + half) < 0 for start in range(0, len(lines) - half, half))
