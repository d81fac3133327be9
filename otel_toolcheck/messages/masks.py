"""What instrumentors, Collectors and scrubbers write in place of a value, such as [REDACTED] or ***.

The rules know one mark, names.MASKED. `mark_masks` puts it wherever anyone else's mask stands.
"""

import re
from typing import Any

from otel_toolcheck.names import MASKED

_WORD = r"(?:redacted|masked|scrubbed)"
_ENTITY = r"(?:EMAIL(?:_ADDRESS)?|PHONE(?:_NUMBER)?|PERSON|CREDIT_CARD|(?:US_)?SSN|IBAN(?:_CODE)?|IP_ADDRESS|PII)"
# These are masks wherever they stand in a text.
_NAMED = re.compile(
    rf"(?i:\[{{1,2}}(?:\w{{1,30}}[ _:-])?{_WORD}(?:[ _:-][^\]\n]{{0,60}})?\]{{1,2}}"
    rf"|<(?:\w{{1,30}}[_:-])?{_WORD}(?:[ _:-][^>=\n]{{0,60}})?>"
    rf"|__{_WORD}__|\*{{2,8}}{_WORD}\*{{2,8}}|\{{{{1,2}}{_WORD}\}}{{1,2}})"
    rf"|\bREDACTED(?:_[A-Z_]{{1,30}})?\b|<{_ENTITY}(?:_\d+)?>"
)
# These only as a whole value, since they also occur in prose and markup.
_ALONE = re.compile(
    rf"(?i:[\[<(](?:{_WORD}|filtered|hidden|elided|omitted|censored|sensitive|secret)[\]>)])"
    rf"|\[{_ENTITY}(?:_\d+)?\]|\{{{{1,2}}{_ENTITY}\}}{{1,2}}|[*•█]{{3,}}|(?:X{{2,4}}-){{2,3}}\d{{4}}"
)
_STARRED_WORD = re.compile(r"[^\s=:]*[*•]{3}\S*")
_EMPHASIS = re.compile(r"(?<!\S)\*{3,}[^*]*[^\W\d][^*]*\*{3}")
_LONGEST_STARRED = 100
# Lower-case JSON that has none of these holds no mask.
_HINTS = ("redacted", "masked", "scrubbed", "***", "•••", "███", "xx-", "<", '"[', '"(', '"{')


def is_mask(value: Any) -> bool:
    """Whether the value is a mask and nothing else, ours included."""
    return (
        isinstance(value, str)
        and len(value) <= _LONGEST_STARRED
        and bool(_ALONE.fullmatch(value) or _NAMED.fullmatch(value))
    )


def mark_masks(value: Any) -> Any:
    """A copy of a JSON value, with names.MASKED for each mask in it: a whole string, or a part of one."""
    if isinstance(value, dict):
        return {key: mark_masks(item) for key, item in value.items()}
    if isinstance(value, list):
        return [mark_masks(item) for item in value]
    if not isinstance(value, str) or not may_hold_masks(f'"{value}'):
        return value
    if is_mask(value):
        return MASKED
    value = _NAMED.sub(MASKED, value)
    # In longer text, stars are Markdown or a patch.
    if len(value) <= _LONGEST_STARRED and "\n" not in value and not _EMPHASIS.search(value):
        value = _STARRED_WORD.sub(MASKED, value)
    return value


def may_hold_masks(json_text: str) -> bool:
    """A quick test, which spares nearly every value the walk of `mark_masks`."""
    lowered = json_text.lower()
    for hint in _HINTS:  # noqa: SIM110 (a generator would double its cost)
        if hint in lowered:
            return True
    return False
