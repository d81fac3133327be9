"""Whether a value appeared whole in a trusted text. queries/rules/provenance.sql does the same with these patterns."""

import itertools
import re
from collections.abc import Collection, Iterator
from typing import Any

from otel_toolcheck.names import CUT
from otel_toolcheck.rules.evaluation import GAP, lowered, regex, with_gaps
from otel_toolcheck.rules.values import UNKNOWN, as_json, has_marks, is_hidden

SEPARATOR = "\ufffe"  # between the values of one result
_DECIMAL = re.compile(r"(0|[1-9][0-9]{0,14})(?:\.([0-9]+))?")
_WORD = rf"[\pL\pN\pM_{GAP}]"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"  # scripts that put no space between words
# What may not stand just before and just after a whole value: more of a word, an address or a number.
JOINED_BEFORE = rf"(?:[^\P{{L}}{_UNSPACED[1:-1]}]|[\pN\pM_{GAP}]|{_WORD}[-.@+/']|[0-9],)$"
JOINED_AFTER = rf"^(?:[^\P{{L}}{_UNSPACED[1:-1]}]|[\pN\pM_{GAP}]|[-.@+/]{_WORD}|,[0-9])"


def values_in(value: Any, *, keys: bool = False) -> list[str]:
    """Every text, number and boolean in a JSON value, as text. With `keys`, the keys of its maps too."""
    found: list[str] = []
    left = [value]
    while left:
        if isinstance(item := left.pop(), str):
            found.append(item)
        elif isinstance(item, dict):
            left += itertools.chain.from_iterable(item.items()) if keys else item.values()
        elif isinstance(item, list):
            left += item
        elif item is not None:
            found.append(str(item) if type(item) is int else as_json(item))
    return found[::-1]


def trusted_text(value: Any, fields: Collection[str] = ()) -> str:
    """A message or a result as one text to search, with GAP where a part is not known. `fields` keeps only those."""
    if value is UNKNOWN or is_hidden(value):
        return GAP
    if fields:
        value = [*_under(value, fields), CUT if CUT in as_json(value) else None]
    return lowered(with_gaps(SEPARATOR.join(values_in(value, keys=True))))


def appears(value: str, text: str) -> bool | None:
    """Whether `value` is whole in a trusted_text(), whatever its case. None if a masked or cut part may hide it."""
    if has_marks(value):
        return None
    for wanted in _spellings(lowered(value)):
        if any(f"{edge}{wanted}{edge}" in f"{edge}{text}{edge}" for edge in (" ", SEPARATOR)):
            return True
        for before, after in itertools.pairwise(f"  {text}  ".split(wanted)):
            before, after = (wanted + before)[-2:], (after + wanted)[:2]
            if not regex(JOINED_BEFORE).search(before) and not regex(JOINED_AFTER).search(after):
                return True
    return None if GAP in text else False


def _spellings(value: str) -> set[str]:
    """The ways that a text may write a value: 1200.5 is also 1200.50, 1,200.5 and 1,200.50."""
    if not (number := _DECIMAL.fullmatch(value)):
        return {value}
    wholes, part = (number[1], f"{int(number[1]):,}"), (number[2] or "").rstrip("0")
    return {value, *(f"{whole}.{part.ljust(places, '0')}".rstrip(".") for whole in wholes for places in range(3))}


def _under(value: Any, fields: Collection[str]) -> Iterator[Any]:
    pairs = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, inner in pairs:
        yield from [inner] if key in fields else _under(inner, fields)
