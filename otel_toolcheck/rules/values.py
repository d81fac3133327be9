"""Comparing JSON values, parts of which may have been masked or cut before they were recorded."""

import contextlib
import functools
import json
import re
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from otel_toolcheck.masking import mask_value
from otel_toolcheck.names import CUT, MASKED
from otel_toolcheck.text import shorten

ABSENT: Any = object()
UNKNOWN: Any = object()  # in an expression: not recorded, masked, cut, or computed from such a value

_encode = msgspec.json.Encoder(order="sorted").encode
_ESCAPE = re.compile(r"\\u00([01][a-f])|\\\\")


def is_hidden(value: Any) -> bool:
    """Whether it stands for a value of which nothing is known, not even the type."""
    return isinstance(value, str) and value in (MASKED, CUT)


def is_abridged(value: Any) -> bool:
    """Whether this string, list or object itself lacks a part."""
    if isinstance(value, str):
        return CUT in value or MASKED in value
    return CUT in value if isinstance(value, dict) else isinstance(value, list) and value[-1:] == [CUT]


def has_marks(value: Any) -> bool:
    """Whether any part of it, at any depth, was masked or cut."""
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return is_abridged(value) or any(map(has_marks, inner))


def all_of(answers: Iterable[bool | None]) -> bool | None:
    """SQL's AND: false if any is false, else unknown if any is unknown."""
    seen = set(answers)
    return False if False in seen else None if None in seen else True


def any_of(answers: Iterable[bool | None]) -> bool | None:
    """SQL's OR: true if any is true, else unknown if any is unknown."""
    seen = set(answers)
    return True if True in seen else None if None in seen else False


def negated(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


def as_json(value: Any) -> str:
    """JSON as DuckDB writes a stored value: compact, with sorted keys, and 5.0 as 5."""
    text = _encode(_whole_numbers(value)).decode()
    if "\\" not in text:
        return text
    return _ESCAPE.sub(lambda found: f"\\u00{found[1].upper()}" if found[1] else found[0], text)


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(inner) for inner in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:  # from there on, DuckDB writes 1e21
        return int(value) if abs(value) < 2**63 else msgspec.Raw(f"{Decimal(repr(value)):f}.0".encode())
    return value


def equal(expected: Any, actual: Any, *, partial: bool) -> bool | None:
    """As JSON compares: 5 is 5.0, and true is not 1. None when the marks in a `partial` value hide the answer."""
    if partial and is_hidden(actual):
        return None
    abridged = partial and is_abridged(actual)
    if isinstance(expected, dict) and isinstance(actual, dict):
        keys = actual.keys() - {CUT} if abridged else actual.keys()
        if not (keys <= expected.keys() if abridged else keys == expected.keys()):
            return False
        return all_of(
            [*(equal(expected[key], actual[key], partial=partial) for key in keys), None if abridged else True]
        )
    if isinstance(expected, list) and isinstance(actual, list):
        items = actual[:-1] if abridged else actual
        if len(items) > len(expected) or (len(items) < len(expected) and not abridged):
            return False
        pairs = zip(expected, items, strict=False)
        return all_of([*(equal(*pair, partial=partial) for pair in pairs), None if abridged else True])
    if abridged and isinstance(expected, str) and isinstance(actual, str):
        return None if expected.startswith(actual.partition(CUT)[0].partition(MASKED)[0]) else False
    return isinstance(expected, bool) == isinstance(actual, bool) and bool(expected == actual)


def changed(asked: Any, ran: Any, path: str = "") -> tuple[str, Any, Any] | None:
    """The first argument that surely ran otherwise than it was asked for, as its path and both values.

    What frameworks do on the way is no change: filling in what was left out or null, and reading "3" as 3.
    """
    if asked is None or is_hidden(asked) or is_hidden(ran):
        return None
    abridged = is_abridged(asked) or is_abridged(ran)
    inner: Iterable[tuple[Any, Any, str]]
    if isinstance(asked, dict) and isinstance(ran, dict):
        keys = [key for key in asked if key != CUT and (key in ran or CUT not in ran)]
        inner = ((asked[key], ran.get(key, ABSENT), f"{path}.{key}" if path else key) for key in keys)
    elif isinstance(asked, list) and isinstance(ran, list) and (abridged or len(asked) == len(ran)):
        inner = ((*pair, f"{path}[]") for pair in zip(asked, ran, strict=False))
    elif (abridged and ran is not ABSENT) or equal(_parsed(asked), _parsed(ran), partial=False):
        return None
    else:
        return path, asked, ran
    return next(filter(None, (changed(*each) for each in inner)), None)


def _parsed(value: Any) -> Any:
    if isinstance(value, str):
        for read in (functools.partial(json.loads, parse_constant=str), datetime.fromisoformat, UUID):
            with contextlib.suppress(ValueError):
                return read(value)
    return value


def shown(value: Any, path: str = "") -> str:
    """A value as short JSON with its secrets masked, for a message. `path` holds the keys that it stands under."""
    return "nothing" if value is ABSENT else shorten(json.dumps(mask_value(value, path), ensure_ascii=False), 60)
