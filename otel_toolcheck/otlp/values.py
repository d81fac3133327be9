"""Ids, times and values, from however a format writes them to what a record may hold."""

import base64
import contextlib
import json
import math
import re
from decimal import Decimal
from typing import Any, TypeVar

import msgspec

from otel_toolcheck.otlp.limits import MAX_NESTING, MAX_TIME_NS, DecodeError, too_deep
from otel_toolcheck.otlp.records import LogEvent, Span

TRACE_ID_DIGITS = 32
SPAN_ID_DIGITS = 16
KINDS = ("unspecified", "internal", "server", "client", "producer", "consumer")
STATUSES = ("unset", "ok", "error")

_Shape = TypeVar("_Shape")
_INT64 = range(-(2**63), 2**63)
# How deep in a record its attribute values may begin.
_RECORD_LEVELS = 5
_HEX_DIGITS = "0123456789abcdef"
_is_lower_hex = re.compile("[0-9a-f]+").fullmatch
_SURROGATE = re.compile("[\ud800-\udfff]")


class InvalidRecordError(DecodeError):
    """One span or log record is unusable, while those beside it may be fine."""


class Decoded(msgspec.Struct):
    spans: list[Span] = []
    logs: list[LogEvent] = []
    rejected: int = 0
    reason: str = ""  # why the first of them was rejected
    ignored: int = 0  # valid log records that are not a GenAI event of a span
    # In a batch of a file: about how many bytes the records take up as text. That is what they came from, uncompressed,
    # unless they are larger than that, as when many spans share a large resource.
    size: int = 0

    def reject(self, reason: object) -> None:
        self.rejected += 1
        self.reason = self.reason or str(reason)

    def extend(self, other: "Decoded") -> None:
        self.spans += other.spans
        self.logs += other.logs
        self.rejected += other.rejected
        self.reason = self.reason or other.reason
        self.ignored += other.ignored
        self.size += other.size


def quoted(value: object) -> str:
    """A value from the input, short enough for a message."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = repr(value[:80] if isinstance(value, str) else value)
    return text if len(text) <= 60 else f"{text[:59]}…"


def optional_id(written: str | bytes, digits: int, what: str) -> str | None:
    """Lower-case hex from bytes, hex or base64. None stands for an id that is empty or all zero."""
    if isinstance(written, bytes):
        text = written.hex()
    elif len(written) == digits and _is_lower_hex(written):
        text = written
    else:
        text = _normalized_id(written.strip(), digits)
    if not text.strip("0"):
        return None
    if len(text) != digits:
        raise InvalidRecordError(f"the {what} {quoted(text)} is not {digits // 2} bytes")
    return text


def _normalized_id(written: str, digits: int) -> str:
    text = written.lower().removeprefix("0x")
    if not text or (len(text) == digits and _is_lower_hex(text)):
        return text
    with contextlib.suppress(ValueError):
        raw = base64.b64decode(written + "=" * (-len(written) % 4), altchars=b"-_", validate=True)
        if len(raw) * 2 == digits:
            return raw.hex()
    if _is_lower_hex(text):
        return text
    raise InvalidRecordError(f"the id {quoted(written)} is not {digits // 2} bytes of hex")


def required_id(written: str | bytes, digits: int, what: str) -> str:
    # Every span has one, so an id that is written as it should be takes the shortest way.
    text = written.hex() if isinstance(written, bytes) else written
    if len(text) == digits and not text.strip(_HEX_DIGITS) and text.lstrip("0"):
        return text
    if found := optional_id(written, digits, what):
        return found
    raise InvalidRecordError(f"the {what} is missing or all zero")


def checked_time(nanoseconds: int) -> int:
    if not 0 <= nanoseconds <= MAX_TIME_NS:
        raise InvalidRecordError(f"the time {quoted(nanoseconds)} ns is not between the years 1970 and 2255")
    return nanoseconds


def enum_number(written: int | str, names: tuple[str, ...]) -> int:
    """The number for 3, "3", "SPAN_KIND_CLIENT", "SpanKind.CLIENT" or "client". An unknown name is 0."""
    if isinstance(written, int):
        return written
    name = written.strip().lower().replace(".", "_").rpartition("_")[2]
    if len(name) == 1 and name in "0123456789":
        return int(name)
    return names.index(name) if name in names else 0


def plain_float(number: float) -> float | str:
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def plain_int(number: int) -> int | str:
    return number if number in _INT64 else str(number)


def plain_text(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def plain(value: Any, depth: int = 0) -> Any:
    """Parsed JSON as an attribute may hold it."""
    if isinstance(value, str):
        return plain_text(value)
    if isinstance(value, dict | list):
        if depth >= MAX_NESTING:
            raise too_deep()
        if isinstance(value, list):
            return [plain(item, depth + 1) for item in value]
        return {plain_text(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, float):
        return plain_float(value)
    return plain_int(value) if isinstance(value, int) else value


def convert(document: Any, shape: type[_Shape]) -> _Shape:
    """Parsed JSON as the msgspec type `shape`, with every value storable. Raises DecodeError if it does not fit."""
    try:
        return msgspec.convert(plain(document, -_RECORD_LEVELS), shape, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidRecordError(f"a field is missing or of the wrong type ({error})") from None


def _number(text: str) -> float | int:
    """A time that is written 1788220800000000001.0 would lose its last digits as a float."""
    number = float(text)
    return int(Decimal(text)) if 2**53 <= abs(number) < 2**64 else number


_parse_strictly = msgspec.json.Decoder(float_hook=_number).decode


def parse_json(body: bytes) -> Any:
    """One JSON document. It may hold lone surrogates and NaN, as Python and JavaScript write them."""
    try:
        try:
            return _parse_strictly(body)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return json.loads(body.decode("utf-8-sig"), parse_float=_number)
    except RecursionError:
        raise too_deep() from None
    except UnicodeDecodeError as error:
        raise DecodeError("not valid UTF-8 text", body.count(b"\n", 0, error.start)) from None
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or error.pos >= len(error.doc.rstrip()):
            raise DecodeError("the JSON is cut off", error.doc.rstrip().count("\n")) from None
        cause = error.msg.removesuffix(" at")
        cause = cause[0].lower() + cause[1:]
        raise DecodeError(f"not valid JSON: {cause} at column {error.colno}", error.lineno - 1) from None
    except ValueError:
        raise DecodeError("a number has thousands of digits") from None
