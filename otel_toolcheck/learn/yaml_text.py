"""YAML with comments, in which any text from a span stays the same text. PyYAML can write no comments."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from otel_toolcheck.text import shorten

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_./-]*")
_NOT_TEXT = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
_LONGEST_SIMPLE_KEY = 1000  # YAML allows 1,024 characters
_LONGEST_COMMENT = 400


class Line(NamedTuple):
    """`key: value`, or with no key `- value`. With `inner` lines, those are the value."""

    key: str | None
    value: Any = None
    note: str = ""
    inner: "Sequence[Line]" = ()


def block(lines: Sequence[Line], indent: str) -> Iterator[str]:
    for line in lines:
        start = "-" if line.key is None else _key(line.key, f"\n{indent}")
        value = "" if line.inner else f" {flow(line.value)}"
        yield f"{indent}{start}{value}" + (f"  {comment(line.note)}" if line.note else "")
        yield from block(line.inner, f"{indent}  ")


def comment(text: str) -> str:
    return f"# {_escaped(shorten(text, _LONGEST_COMMENT))}".rstrip()


def flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(key, ' ')} {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    if isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT:
        return value
    if isinstance(value, str) and "\\" in value and value.isprintable():
        return "'{}'".format(value.replace("'", "''"))
    return _escaped(json.dumps(value, ensure_ascii=False))


def _key(key: str, gap: str) -> str:
    text = flow(key)
    return f"{text}:" if len(text) <= _LONGEST_SIMPLE_KEY else f"? {text}{gap}:"


def _escaped(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
