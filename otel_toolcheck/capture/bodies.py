"""Reading a reply from the bytes of an HTTP body, whatever the transport: JSON, server-sent events or AWS frames."""

import base64
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from otel_toolcheck.capture import forksafe
from otel_toolcheck.capture.apis.shapes import Reply
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.model_calls import ModelCall
from otel_toolcheck.capture.values import fields, from_json

# Events are parsed in bulk, which is far cheaper than one by one, once this much has gathered.
_PARSE_AT_BYTES = 32_768
_MAX_BUFFER_BYTES = 64 * 2**20

_DATA = re.compile(rb"\ndata: ?([^\n]*)")
_DONE = b"[DONE]"


class Body:
    """Give it each chunk with `add`. At `end` it ends the call, once, with the reply that they held."""

    def __init__(self, call: ModelCall, content_type: str) -> None:
        self.decompress: Callable[[bytes], bytes | Iterable[bytes]] | None = None  # set if the chunks are compressed
        self._call = call
        self._assembler = call.api.assembler(call.keeps_text) if call.streamed else None
        self._split = _split_aws_frames if "eventstream" in content_type else _split_events
        self._chunks: list[bytes] = []
        self._size = 0
        self._rest = b""
        self._unreadable = False
        self.ended = False

    def add(self, chunk: bytes) -> None:
        if not self.ended:
            self._chunks.append(chunk)
            self._size += len(chunk)
            if self._size > _PARSE_AT_BYTES:
                self.so_far(reply=False)

    @never_raises
    def so_far(self, *, reply: bool = True) -> Reply | None:
        with forksafe.lock:
            if self.ended:
                return None
            self._parse(last=False)
            return self._assembler.reply() if reply and self._assembler and not self._unreadable else None

    @never_raises
    def end(self, error: BaseException | None = None) -> None:
        with forksafe.lock:
            if self.ended:
                return
            self.ended = True
        reply = Reply()
        try:
            self._parse(last=True)
            if not self._unreadable:
                reply = self._assembler.reply() if self._assembler else self._whole_reply()
        finally:
            self._rest = b""
            self._call.end(reply, error)

    def _parse(self, *, last: bool) -> None:
        count = len(self._chunks)  # the reader may be adding more, on another thread
        fresh = b"".join(self._chunks[:count])
        del self._chunks[:count]
        self._size = 0
        if self._unreadable:
            return
        self._unreadable = True  # and stays so if the bytes cannot be read: a reply with a hole is worse than none
        if self.decompress and fresh:
            try:
                inflated = self.decompress(fresh)
                fresh = inflated if isinstance(inflated, bytes) else b"".join(inflated)
            except Exception:  # the reader gets the same error from the SDK
                return
        self._rest += fresh
        if self._assembler:
            events, self._rest = self._split(self._rest, last, self._assembler.decoder)
            self._assembler.add(events)
        self._unreadable = len(self._rest) > _MAX_BUFFER_BYTES

    def _whole_reply(self) -> Reply:
        try:
            return self._call.api.reply(fields(from_json(self._rest)))
        except ValueError:  # closed before it was read
            return Reply()


def _split_events(buffer: bytes, last: bool, decoder: msgspec.json.Decoder[Any]) -> tuple[list[Any], bytes]:
    """The data of the whole server-sent events in the buffer, and the rest of it."""
    if b"\r" in buffer:
        held = b"\r" if buffer.endswith(b"\r") and not last else b""  # its line feed may be yet to come
        buffer = buffer.removesuffix(held).replace(b"\r\n", b"\n").replace(b"\r", b"\n") + held
    end = len(buffer) if last else buffer.rfind(b"\n\n") + 1
    whole, rest = b"\n" + buffer[:end], buffer[end:]
    if buffer.startswith((b"data:", b"\ndata:")):  # most such streams have no other field, and need no search
        payloads = whole.replace(b"\ndata:", b"\n").rstrip()
        try:
            events = decoder.decode_lines(payloads.removesuffix(_DONE))
        except (ValueError, RecursionError):
            pass
        else:
            return [*events, _DONE.decode()] if payloads.endswith(_DONE) else events, rest
    lines = _DATA.findall(whole)
    done = bool(lines) and lines[-1].startswith(_DONE)
    try:
        events = decoder.decode_lines(b"\n".join(lines[:-1] if done else lines))
    except (ValueError, RecursionError):
        events = list(_readable(b"\n".join(_DATA.findall(b"\n" + event)) for event in whole.split(b"\n\n")))
    return [*events, _DONE.decode()] if done else events, rest


def _readable(payloads: Iterator[bytes]) -> Iterator[Any]:
    for payload in payloads:
        try:
            yield from_json(payload)
        except ValueError:
            continue


def _split_aws_frames(buffer: bytes, last: bool, decoder: msgspec.json.Decoder[Any]) -> tuple[list[Any], bytes]:
    """Bedrock's framing: two lengths and a checksum, headers, a payload that wraps the event, a checksum."""
    payloads, start = [], 0
    while len(buffer) - start >= 16:
        size, headers = struct.unpack_from(">II", buffer, start)
        if size < 16 or start + size > len(buffer):
            break
        payloads.append(buffer[start + 12 + headers : start + size - 4])
        start += size
    wrapped = (fields(payload).get("bytes") for payload in _readable(iter(payloads)))
    return list(_readable(base64.b64decode(event) for event in wrapped if event)), buffer[start:]
