"""Counting a request's parts before it is parsed: an empty span is 2 bytes to send, and hundreds to hold.

A cheap upper bound clears all ordinary requests. Only the rest are counted exactly.
"""

from functools import cache
from typing import Any

from google.protobuf import message, message_factory

from otel_toolcheck.otlp.limits import MIB, DecodeError

# An attribute, the commonest part, is two braces and two commas.
_JSON_MARKS_PER_PART = 4
_VARINT, _FIXED_64, _LENGTH_DELIMITED, _FIXED_32 = 0, 1, 2, 5
_MAX_PROTOBUF_DEPTH = 100
# How the tag of each of OTLP's lists of messages can begin, also when padded to two bytes.
_LIST_TAGS = bytes(more | field << 3 | _LENGTH_DELIMITED for field in (1, 2, 3, 4, 6, 9, 11, 13) for more in (0, 0x80))
_OTHER_BYTES = bytes(set(range(256)) - set(_LIST_TAGS))


def _too_many(limit: int) -> DecodeError:
    return DecodeError(f"more than the limit of {limit:,} spans, attributes, events and other list items")


def check_json_parts(body: bytes, limit: int) -> None:
    room = limit * _JSON_MARKS_PER_PART
    if len(body) <= room or _marks(body) <= room:
        return
    unescaped, in_string = body.replace(b"\\\\", b"").replace(b'\\"', b""), 0
    for start in range(0, len(unescaped), MIB):
        pieces = unescaped[start : start + MIB].split(b'"')
        room -= _marks(b"".join(pieces[in_string::2]))
        if room < 0:
            raise _too_many(limit)
        in_string = (in_string + len(pieces) - 1) % 2


def _marks(text: bytes) -> int:
    return text.count(b"{") + text.count(b"[") + text.count(b",")


def check_protobuf_parts(body: bytes, descriptor: Any, limit: int) -> None:
    if len(body) <= 2 * limit or len(body.translate(None, _OTHER_BYTES)) <= limit:
        return
    try:
        if _room_left(body, 0, len(body), descriptor, limit, 0) < 0:
            raise _too_many(limit)
    except (IndexError, KeyError):
        raise DecodeError("not valid OTLP protobuf, or nested too deep") from None


@cache
def _inner_messages(descriptor: Any) -> dict[int, tuple[Any, bool]]:
    """By field number: the type of the message, and whether it is an item of a list."""
    empty = message_factory.GetMessageClass(descriptor)()
    return {
        field.number: (field.message_type, not isinstance(getattr(empty, field.name), message.Message))
        for field in descriptor.fields
        if field.message_type
    }


def _room_left(body: bytes, at: int, end: int, descriptor: Any, room: int, depth: int) -> int:
    if depth > _MAX_PROTOBUF_DEPTH:
        raise IndexError
    inner = _inner_messages(descriptor)
    while at < end and room >= 0:
        tag, at = read_varint(body, at)
        if tag & 7 == _LENGTH_DELIMITED:
            length, at = read_varint(body, at)
            if at + length > end:
                raise IndexError
            if tag >> 3 in inner:
                kind, is_item = inner[tag >> 3]
                room -= is_item
                if length:
                    room = _room_left(body, at, at + length, kind, room, depth + 1)
            at += length
        elif tag & 7 == _VARINT:
            at = read_varint(body, at)[1]
        else:
            at += {_FIXED_64: 8, _FIXED_32: 4}[tag & 7]
    return room


def read_varint(body: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends. Raises IndexError if it does not."""
    if (number := body[at]) < 0x80:
        return number, at + 1
    number = 0
    for used, byte in enumerate(body[at : at + 10]):
        number |= (byte & 0x7F) << 7 * used
        if byte < 0x80:
            return number, at + used + 1
    raise IndexError
