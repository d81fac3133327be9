"""Text read as JSON, or as the Python literal that str() made of a value."""

import ast
import contextlib
import warnings
from typing import Any

import msgspec

UNREADABLE: Any = object()

_LONGEST_PYTHON_LITERAL = 100_000


def _number(text: str) -> float | int | str:
    number = float(text)
    if number.is_integer() and abs(number) < 2**63:
        return int(number)
    return number if abs(number) != float("inf") else text


decode_json = msgspec.json.Decoder(float_hook=_number).decode
encode_json = msgspec.json.Encoder(order="sorted").encode


def parsed(value: Any) -> Any:
    """Text parsed as JSON or as a Python literal, or UNREADABLE if it is neither. Other values pass through."""
    if type(value) is not str:
        # Through JSON and back, so that 5.0 becomes 5 here too.
        return value if value is None else decode_json(encode_json(value))
    try:
        return decode_json(value)
    except (ValueError, RecursionError):
        return python_literal(value)


def python_literal(source: str) -> Any:
    if not source.startswith(("{", "[")) or len(source) > _LONGEST_PYTHON_LITERAL:
        return UNREADABLE
    try:
        # A bad escape warns. The filters belong to the whole process, which may be a service, so touch them seldom.
        with warnings.catch_warnings(action="ignore") if "\\" in source else contextlib.nullcontext():
            return decode_json(msgspec.json.encode(ast.literal_eval(source)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return UNREADABLE
