"""A searched text as regular expressions for RE2. The group 1 of each is the text."""

import json
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

# RE2 takes É for é when it ignores case, but not these for each other.
_SAME_LETTERS = ({"ss", "ß"}, {"i", "İ", "ı", "i\u0307"})  # noqa: RUF001
_PIECES = re.compile("[ \t\r\n\xa0]+|ss|i\u0307|.", re.IGNORECASE)
_SPACES = {" ", "\t", "\r", "\n", "\xa0"}
_WHOLE_ESCAPES = r"^(?:[^\\]|\\[^u]|\\u....)*?"


class Patterns(NamedTuple):
    plain: str  # finds it in text
    in_json: str  # finds it in the keys and values of JSON text

    @property
    def aligned(self) -> str:
        """As in_json, but never starting inside an escape. It is slower."""
        return _WHOLE_ESCAPES + self.in_json


def patterns(text: str) -> Patterns:
    """For the text as it stands, in any case and Unicode normal form, and with any white space for its own."""
    return Patterns(_pattern(text, lambda piece: {piece}), _pattern(text, _as_in_json))


def _pattern(text: str, written: Callable[[str], set[str]]) -> str:
    def any_of(spellings: set[str]) -> str:
        return f"(?:{'|'.join(sorted({re.escape(way) for spelling in spellings for way in written(spelling)}))})"

    def of_piece(piece: str) -> str:
        if piece[0] in _SPACES:
            return f"{any_of(_SPACES)}+"
        same = next((letters for letters in _SAME_LETTERS if piece.lower() in letters), set())
        return any_of(same | {piece, unicodedata.normalize("NFD", piece)})

    forms = sorted({text, unicodedata.normalize("NFC", text)})
    return f"((?i){'|'.join(''.join(map(of_piece, _PIECES.findall(form))) for form in forms)})"


def _as_in_json(piece: str) -> set[str]:
    """Stored JSON has no more escapes than it must, but a string in it may hold other JSON that has."""
    inner = {json.dumps(cased)[1:-1] for cased in (piece, piece.lower(), piece.upper()) if not cased.isascii()}
    return {json.dumps(way, ensure_ascii=False)[1:-1] for way in (piece, *inner)}
