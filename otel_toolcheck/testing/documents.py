"""JSON files, with each fault told by file and line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.otlp.values import plain
from otel_toolcheck.textfiles import read_text

Shape = TypeVar("Shape")

JSON_SUFFIXES = (".json", ".jsonl")
_GAP = " \t\n,\ufeff\x1a"


def is_json(path: Path, text: str) -> bool:
    """Whether the file is JSON rather than YAML."""
    suffix = path.suffix.lower()
    return suffix in JSON_SUFFIXES or (suffix not in (".yaml", ".yml") and text.lstrip().startswith(("{", "[")))


def json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each value with the line that it starts on, whether they are one to a line or pretty-printed."""
    decode = json.JSONDecoder().raw_decode
    start = end = 0
    line = 1
    while True:
        while end < len(text) and text[end] in _GAP:
            end += 1
        if end == len(text):
            return
        line, start = line + text.count("\n", start, end), end
        try:
            value, end = decode(text, start)
            value = plain(value)
        except json.JSONDecodeError as error:
            begun = f" (in the value that starts on line {line})" if error.lineno != line else ""
            reason = error.msg.removesuffix(" at")
            raise ToolcheckError(f"{path}:{error.lineno}:{error.colno}: not valid JSON: {reason}{begun}") from None
        except (ValueError, RecursionError, DecodeError):
            raise ToolcheckError(f"{path}:{line}: a value is nested too deeply, or a number is too long") from None
        yield line, value


def read_versioned(path: Path, shape: type[Shape], version: int, what: str) -> Shape:
    """Read one of our own JSON files as the given type. `what` names its kind in error messages."""
    values = [value for _, value in json_values(path, read_text(path))]
    if len(values) != 1 or not isinstance(values[0], dict) or type(values[0].get("version")) is not int:
        raise ToolcheckError(f"{path}: this is not {what}: expected one JSON object with a version")
    if values[0]["version"] != version:
        raise ToolcheckError(f"{path}: it has version {values[0]['version']}, and this toolcheck reads {version}")
    try:
        return msgspec.convert(values[0], shape)
    except msgspec.ValidationError as error:
        raise ToolcheckError(f"{path}: this is not {what}: {error}") from None
