"""A file's bytes, decompressed, with lookahead."""

import codecs
import json
from collections.abc import Iterator
from typing import BinaryIO, Self

from otel_toolcheck.otlp.compression import compression_of, decompressed
from otel_toolcheck.otlp.limits import MIB, DecodeError

_CHUNK_BYTES = MIB
# Such as a Collector's zstd file, gzipped again for transfer. A file can also be built to unpack to itself.
_MAX_LAYERS = 3


class ByteStream:
    """A fault in the compression ends the stream early and is kept in `fault`, so what came before it is read."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.fault: DecodeError | None = None
        self.compressed = False
        self._chunks = chunks
        self._held = b""
        self._at = 0

    @classmethod
    def unpacking(cls, file: BinaryIO) -> Self:
        stream = cls(iter(lambda: file.read(_CHUNK_BYTES), b""))
        for _ in range(_MAX_LAYERS):
            if name := compression_of(stream.peek(4)):
                stream = cls(decompressed(stream._rest_then_fault(), name))
                stream.compressed = True
        return stream

    def peek(self, size: int) -> bytes:
        if len(self._held) - self._at < size:
            held = len(self._held) - self._at
            parts = [self._held[self._at :]] if held else []  # joining a single chunk copies nothing
            while held < size and (chunk := self._next_chunk()):
                parts.append(chunk)
                held += len(chunk)
            self._held, self._at = b"".join(parts), 0
        return self._held[self._at : self._at + size]

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        self._at += len(data)
        return data

    def rest(self) -> Iterator[bytes]:
        while self.peek(1):
            yield self.read(min(len(self._held) - self._at, _CHUNK_BYTES))

    def rest_as_utf8(self) -> Iterator[bytes]:
        encoding = json.detect_encoding(self.peek(4))
        if encoding.startswith("utf-8"):
            return self.rest()
        return self._transcoded(encoding)

    def _transcoded(self, encoding: str) -> Iterator[bytes]:
        for text in codecs.iterdecode(self.rest(), encoding, "replace"):
            yield text.encode()

    def _rest_then_fault(self) -> Iterator[bytes]:
        yield from self.rest()
        if self.fault:
            raise self.fault

    def _next_chunk(self) -> bytes:
        try:
            return next(self._chunks, b"")
        except DecodeError as error:
            self.fault = error
            return b""
