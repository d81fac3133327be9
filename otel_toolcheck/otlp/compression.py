"""Decompression in bounded memory, which tells a whole stream from one that was cut off."""

import zlib
from collections.abc import Callable, Iterable, Iterator

import zstandard

from otel_toolcheck.otlp.limits import DecodeError, TooLargeError

ENCODINGS = ("gzip", "deflate", "zstd")

_MAGIC = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
# Input goes in by slices that give at most about 16 MiB each: deflate grows 1,000-fold at most, zstd 32,000-fold.
_SLICE_BYTES = {"gzip": 16_384, "deflate": 16_384, "zstd": 512}


def compression_of(head: bytes) -> str | None:
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)


def decompress(body: bytes, name: str, limit: int) -> bytes:
    """`name` is one of ENCODINGS, or "identity". Raises TooLargeError past `limit` bytes of output, or DecodeError."""
    pieces, size = [], 0
    for piece in [body] if name in ("", "identity") else decompressed([body], name):
        size += len(piece)
        if size > limit:
            raise TooLargeError(limit)
        pieces.append(piece)
    return b"".join(pieces)


def decompressed(chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """The pieces of a stream of any number of members. Whatever precedes a fault is yielded before it is raised."""
    if name not in ENCODINGS:
        raise DecodeError(f"the compression {name!r} is not one of {', '.join(ENCODINGS)}")
    begin_member, step = _member_maker(name), _SLICE_BYTES[name]
    member = None
    try:
        for chunk in chunks:
            for start in range(0, len(chunk), step):
                data = chunk[start : start + step]
                # Zeros may pad the space after a member.
                while data := data if member else data.lstrip(b"\0" if name == "gzip" else b""):
                    member = member or begin_member(data)
                    if piece := member.decompress(data):
                        yield piece
                    data, member = (member.unused_data, None) if member.eof else (b"", member)
    except (zlib.error, zstandard.ZstdError) as error:
        raise DecodeError(f"the {name} data is damaged ({error})") from None
    if member:
        raise DecodeError(f"the {name} data is cut off")


def _member_maker(name: str) -> Callable[[bytes], "zlib._Decompress | zstandard.ZstdDecompressionObj"]:
    if name == "zstd":
        context = zstandard.ZstdDecompressor()
        return lambda _: context.decompressobj()
    if name == "gzip":
        return lambda _: zlib.decompressobj(16 + zlib.MAX_WBITS)
    # HTTP's deflate is zlib-wrapped, but some clients send it bare.
    return lambda head: zlib.decompressobj(zlib.MAX_WBITS if _has_zlib_header(head) else -zlib.MAX_WBITS)


def _has_zlib_header(head: bytes) -> bool:
    return head[0] & 0x0F == zlib.DEFLATED and int.from_bytes(head[:2]) % 31 == 0
