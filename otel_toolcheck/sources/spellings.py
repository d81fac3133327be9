"""Ids, times and maps, from the many ways that exports write them."""

import base64
import contextlib
import hashlib
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec

from otel_toolcheck import names
from otel_toolcheck.messages.values import UNREADABLE, parsed
from otel_toolcheck.otlp.json_messages import lenient_attributes
from otel_toolcheck.otlp.records import Attributes, Span
from otel_toolcheck.otlp.values import (
    SPAN_ID_DIGITS,
    TRACE_ID_DIGITS,
    InvalidRecordError,
    checked_time,
    plain,
    plain_text,
    quoted,
)

Fields = dict[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = 10**9
_is_hex = re.compile("[0-9a-f]+").fullmatch
_is_uuid = re.compile("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch
_is_number = re.compile(r"\d{1,20}(?:\.\d{1,20})?(?:[eE]\+?\d\d?)?", re.ASCII).fullmatch
_FRACTION = re.compile(r":\d\d[.,](\d+)", re.ASCII)
# What a spreadsheet leaves of a long id that has only digits.
_is_rounded = re.compile(r"\d[.,]\d+e\+\d+").fullmatch
# These hold an object as their value.
_WHOLE_VALUES = ("metadata", "parameters", "json_schema", "arguments", ".result", ".value")


@lru_cache(maxsize=1024)
def _plain_key(key: str) -> str:
    return re.sub(r"[_\-.@ ]", "", key).lower()


def fields_of(record: Any) -> Fields:
    """An object's fields, with traceId, TraceID and trace_id all under "traceid". Anything else has none."""
    return {_plain_key(key): value for key, value in record.items()} if isinstance(record, dict) else {}


def field(fields: Fields, *keys: str) -> Any:
    """The first of these fields that is neither null nor empty text."""
    return next((value for key in keys if (value := fields.get(key)) is not None and value != ""), None)


def words(value: Any) -> str:
    return plain_text(str(value)) if isinstance(value, str | int | float) else ""


def decoded_text(value: Any) -> Any:
    """The object or list that text holds, as in a CSV cell. Any other value is returned as it is."""
    if isinstance(value, str) and value.startswith(("{", "[")) and (inner := parsed(value)) is not UNREADABLE:
        return inner
    return value


def otel_id(written: Any, digits: int) -> tuple[str | None, bool]:
    """An id as hex, or None for no id, and whether it had to be mapped because it was no OpenTelemetry id."""
    if type(written) is int and -(2**63) <= written < 16**digits:
        return f"{written % 16**digits:0{digits}x}" if written else None, False
    if written is None:
        return None, False
    if not isinstance(written, str) or _is_rounded(written.lower()):
        raise InvalidRecordError(f"the id {quoted(written)} is neither text nor a whole number in range")
    written = written.strip()
    text = written.lower().removeprefix("0x")
    if not text.strip("0"):
        return None, False
    is_short = len(text) < digits and (len(text) == SPAN_ID_DIGITS or len(text) < len(written))
    if (len(text) == digits or is_short) and _is_hex(text):
        return text.zfill(digits), False
    # Only padded base64: names such as "tool-call-1" and "tool-call-2" would decode too, and to the same bytes.
    with contextlib.suppress(ValueError):
        raw = base64.b64decode(written, altchars=b"-_", validate=True)
        if written.endswith("=") and len(raw) * 2 == digits:
            return raw.hex() if any(raw) else None, False
    if text.startswith("tr-") and len(text) == digits + 3 and _is_hex(text[3:]):  # MLflow's
        return text[3:], True
    if _is_uuid(text) and 0 < len(bare := text.replace("-", "").lstrip("0")) <= digits:
        return bare.zfill(digits), True
    return hashlib.blake2b(plain_text(written).encode(), digest_size=digits // 2).hexdigest(), True


def identified(trace_id: Any, span_id: Any, parent_id: Any) -> Span:
    """A span with only its ids. Those that had to be mapped are kept as attributes."""
    trace, trace_mapped = otel_id(trace_id, TRACE_ID_DIGITS)
    own, own_mapped = otel_id(span_id, SPAN_ID_DIGITS)
    if not trace or not own:
        raise InvalidRecordError(f"the {'span' if trace else 'trace'} id is missing or all zero")
    span = Span(trace, own, otel_id(parent_id, SPAN_ID_DIGITS)[0])
    if trace_mapped:
        span.attributes[names.ORIGINAL_TRACE_ID] = words(trace_id)
    if own_mapped:
        span.attributes[names.ORIGINAL_SPAN_ID] = words(span_id)
    return span


def number_of(written: Any) -> Decimal | None:
    return Decimal(text) if type(written) in (str, int, float) and _is_number(text := str(written).strip()) else None


def unit_of(time: Decimal) -> int:
    """How many nanoseconds a time's unit has. From 1973 on, its size tells seconds from their thousandths."""
    return next((unit for unit in (_SECOND, 10**6, 10**3) if time * unit < 10**20), 1)


def time_ns(written: Any) -> int:
    """From ISO 8601 (UTC unless it has a zone), a number since 1970 in any unit, or [seconds, nanoseconds]."""
    if (number := number_of(written)) is not None:
        if isinstance(written, str) and 40_000 < number < 60_000:
            raise InvalidRecordError(
                f"the time {quoted(written)} is a spreadsheet's day number; use the original export"
            )
        return checked_time(int(number * unit_of(number)))
    match written:
        case [int(seconds), int(nanoseconds)]:
            return checked_time(seconds * _SECOND + nanoseconds)
    try:
        text = written.strip().removesuffix(" UTC")
        time = datetime.fromisoformat(text)
    except (ValueError, AttributeError):
        raise InvalidRecordError(f"the time {quoted(written)} is not ISO 8601, nor a number since 1970") from None
    whole = (time.replace(microsecond=0, tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
    fraction = _FRACTION.search(text)
    return checked_time(whole * _SECOND + (int(fraction[1][:9].ljust(9, "0")) if fraction else 0))


def duration_ns(written: Any, unit: int) -> int:
    """From a number of `unit` nanoseconds, [seconds, nanoseconds], or ISO 8601 such as PT1.5S."""
    if (number := number_of(written)) is not None:
        return int(number * unit)
    match written:
        case [int(seconds), int(nanoseconds)]:
            return seconds * _SECOND + nanoseconds
    try:
        return msgspec.convert(written, timedelta) // timedelta(microseconds=1) * 1000
    except msgspec.ValidationError:
        raise InvalidRecordError(f"the duration {quoted(written)} is not a number, nor ISO 8601") from None


def attributes_of(written: Any) -> Attributes:
    """From a map, a list of keys and values, or either as text."""
    written = decoded_text(written)
    if not written:
        return {}
    if isinstance(written, dict):
        attributes: Attributes = plain(written, -1)
        return attributes
    if not isinstance(written, list):
        raise InvalidRecordError(f"the attributes {quoted(written)} are neither a map nor a list")
    return dict(map(_pair, written))


def _pair(item: Any) -> tuple[str, Any]:
    match item:
        case [str(key), value]:
            return plain_text(key), plain(value)
    pair = fields_of(item)
    key, value = field(pair, "key", "name"), pair.get("value")
    if not isinstance(key, str):
        raise InvalidRecordError("an attribute has no key")
    if typed := fields_of(value):
        if typed.keys() == {"type", "value"}:  # Go's stdout exporter
            value = typed["value"]
        elif all(kind.endswith("value") and kind != "value" for kind in typed):
            return lenient_attributes({"key": key, "value": value}).popitem()
    return plain_text(key), plain(value)


def flattened(attributes: Attributes, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys again, from a backend that nests them. OpenInference numbers the items of its lists."""
    for key, value in attributes.items():
        name = prefix + key
        if name.startswith("llm.") and isinstance(value, list) and value and isinstance(value[0], dict):
            value = {str(index): item for index, item in enumerate(value)}
        if isinstance(value, dict) and not name.endswith(_WHOLE_VALUES):
            yield from flattened(value, f"{name}.")
        elif value is not None:
            yield name, value
