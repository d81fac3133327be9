"""Watching a response body as its reader pulls it.

The tap sits under the SDK, on the HTTP response's byte stream. So the caller's stream stays the SDK's own object, and
every way to read or close it (helpers, raw lines, another task) passes the same place.
"""

import base64
import re
import struct
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import msgspec
import wrapt

from otel_toolcheck.capture import state
from otel_toolcheck.capture.apis.shapes import Api, Reply
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.values import fields, from_json

# Events are parsed in bulk, which is far cheaper than one by one, once this much has gathered.
_PARSE_AT_BYTES = 32_768
_MAX_BUFFER_BYTES = 64 * 2**20

_DATA = re.compile(rb"\ndata: ?([^\n]*)")
_DONE = b"[DONE]"


class Body:
    """Gathers a body's bytes and tells `on_end`, once, what reply they held."""

    def __init__(
        self,
        api: Api,
        response: Any,
        *,
        streamed: bool,
        keep_text: bool,
        on_end: Callable[[Reply, BaseException | None], object],
    ) -> None:
        self._api = api
        self._assembler = api.assembler(keep_text) if streamed else None
        self._on_end = on_end
        self._split = _split_events
        self._inflater: Any = None
        self._chunks: list[bytes] = []
        self._size = 0
        self._rest = b""
        self._spoilt = False
        self.ended = False
        if streamed and "eventstream" in response.headers.get("content-type", ""):
            self._split = _split_aws_frames

    def watch(self, response: Any) -> None:
        if hasattr(response, "_content"):  # already read, as most mock transports hand it over
            self._chunks.append(response.content)
            self.end()
        elif response.is_closed:
            self.end()
        else:
            if encoding := response.headers.get("content-encoding"):
                twin = type(response)(200, headers={"content-encoding": encoding}, stream=response.stream)
                self._inflater = twin._get_content_decoder()
            response.stream = _Tap(response.stream, self)

    def add(self, chunk: bytes) -> None:
        if not self.ended:
            self._chunks.append(chunk)
            self._size += len(chunk)
            if self._size > _PARSE_AT_BYTES:
                self.so_far(reply=False)

    @never_raises
    def so_far(self, *, reply: bool = True) -> Reply | None:
        with state.lock:
            if self.ended:
                return None
            self._parse(last=False)
            return self._assembler.reply() if reply and self._assembler and not self._spoilt else None

    @never_raises
    def end(self, error: BaseException | None = None) -> None:
        with state.lock:
            if self.ended:
                return
            self.ended = True
        reply = Reply()
        try:
            self._parse(last=True)
            if not self._spoilt:
                reply = self._assembler.reply() if self._assembler else self._whole_reply()
        finally:
            self._rest = b""
            self._on_end(reply, error)

    def _parse(self, *, last: bool) -> None:
        count = len(self._chunks)  # the reader may be adding more, on another thread
        fresh = b"".join(self._chunks[:count])
        del self._chunks[:count]
        self._size = 0
        if self._spoilt:
            return
        self._spoilt = True  # and stays so if the bytes cannot be read: a reply with a hole is worse than none
        if self._inflater and fresh:
            try:
                inflated = self._inflater.decode(fresh)
                fresh = inflated if isinstance(inflated, bytes) else b"".join(inflated)
            except Exception:  # the reader gets the same error from the SDK
                return
        self._rest += fresh
        if self._assembler:
            events, self._rest = self._split(self._rest, last, self._assembler.decoder)
            self._assembler.add(events)
        self._spoilt = len(self._rest) > _MAX_BUFFER_BYTES

    def _whole_reply(self) -> Reply:
        try:
            return self._api.reply(fields(from_json(self._rest)))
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


class _Tap(wrapt.ObjectProxy):  # type: ignore[misc]
    """A proxy, because httpx and the SDKs check the stream's class and keep attributes on it."""

    def __init__(self, stream: Any, body: Body) -> None:
        super().__init__(stream)
        self._self_body = body
        self._self_read = False

    def __iter__(self) -> Iterator[bytes]:
        add = self._self_body.add
        try:
            for chunk in self.__wrapped__:
                add(chunk)
                yield chunk
        except GeneratorExit:
            raise
        except BaseException as error:
            self._self_body.end(error)
            raise

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._self_read:  # openai drains the connection after the last event
            self._self_body.end()
        self._self_read = True
        add = self._self_body.add
        chunks = self.__wrapped__.__aiter__()
        try:
            async for chunk in chunks:
                add(chunk)
                yield chunk
        except GeneratorExit:
            if close := getattr(chunks, "aclose", None):
                await close()
            raise
        except BaseException as error:
            self._self_body.end(error)
            raise

    def close(self) -> None:
        self._self_body.end()
        self.__wrapped__.close()

    async def aclose(self) -> None:
        self._self_body.end()
        await self.__wrapped__.aclose()

    def __del__(self) -> None:
        self._self_body.end()
