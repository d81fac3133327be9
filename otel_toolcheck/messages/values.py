"""Values of any type, from a message or a span's attributes, read as text, numbers, arguments or results."""

import hashlib
import re
from typing import Any, Literal

from otel_toolcheck import names
from otel_toolcheck.messages.failures import reports_error
from otel_toolcheck.messages.literals import UNREADABLE as UNREADABLE
from otel_toolcheck.messages.literals import decode_json as decode_json
from otel_toolcheck.messages.literals import encode_json, python_literal
from otel_toolcheck.messages.literals import parsed as parsed
from otel_toolcheck.messages.masks import is_mask, mark_masks, may_hold_masks

ArgsState = Literal["whole", "partial", "invalid", "missing"]

_LARGEST_COUNT = 2**31 - 1
_DEEPEST_ENCODING = 3
_MASK_STARTS = "[<({_*•█RX"
# Text that starts like this is neither JSON nor a mask.
_is_prose = re.compile(r"(?!true|false|null|REDACTED)[A-Za-z]").match


def mapping(value: Any) -> dict[str, Any]:
    found = parsed(value) if isinstance(value, str) else value
    return found if isinstance(found, dict) else {}


def sequence(value: Any) -> list[Any] | None:
    found = parsed(value)
    return found if isinstance(found, list) else None


def text(value: Any) -> str | None:
    if type(value) is str:
        return value if value and (value[0] not in _MASK_STARTS or not is_mask(value)) else None
    return str(value) if isinstance(value, int | float) else None


def integer(value: Any) -> int | None:
    if value is None:
        return None
    try:
        number = int(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number <= _LARGEST_COUNT else None


def flag(value: Any) -> bool:
    return value is True or value in ("true", "True")


def first(attributes: dict[str, Any], *keys: str) -> Any:
    """The first of these keys' values that is not None."""
    for key in keys:
        if (value := attributes.get(key)) is not None:
            return value
    return None


def canonical(value: Any) -> str:
    """Compact JSON with sorted keys."""
    return encode_json(value).decode()


def fingerprint(content: str) -> str:
    return hashlib.blake2b(content.encode(), digest_size=8).hexdigest()


def _unwrapped(value: Any) -> Any:
    """Decode JSON that was encoded as a string, perhaps more than once."""
    for _ in range(_DEEPEST_ENCODING):
        if not isinstance(value, str) or not value.lstrip().startswith(("{", "[", '"')):
            break
        if (inner := parsed(value)) is UNREADABLE:
            break
        value = inner
    return value


def _is_broken_json(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(('{"', "{'", '["', "[{", "{\n", '"{'))


def _marked(value: Any) -> str:
    """Canonical JSON, with our own mark for anyone's mask."""
    written = encode_json(value).decode()
    return encode_json(mark_masks(value)).decode() if may_hold_masks(written) else written


def _recorded(value: Any) -> tuple[str, ArgsState]:
    written = _marked(value)
    return written, "partial" if names.CUT in written or names.MASKED in written else "whole"


def requested_arguments(value: Any) -> tuple[str | None, ArgsState]:
    """The arguments that a model wrote, as canonical JSON, and how much of them was recorded."""
    if isinstance(value, str):
        if value and text(value) is None:
            return None, "missing"
        # A model that asks for a tool with no arguments may write nothing at all.
        if not value.strip():
            return "{}", "whole"
        try:
            value = _unwrapped(decode_json(value))
        except (ValueError, RecursionError):
            # The model wrote JSON, so a Python literal here is the emitter's doing.
            if (literal := python_literal(value)) is UNREADABLE:
                return (None, "missing") if value.endswith(names.CUT) else (canonical(value), "invalid")
            value = literal
    return (None, "missing") if value is None else _recorded(value)


def call_arguments(value: Any) -> tuple[str | None, ArgsState]:
    """As requested_arguments, for a tool span. A lone value stays unnamed until SQL pairs the call with its request."""
    if type(value) is str and value.startswith("{") and type(plain := parsed(value)) is dict and "kwargs" not in plain:
        return _recorded(plain)
    if value is None or is_mask(value):
        return None, "missing"
    if value == "":
        return "{}", "whole"
    value = _unwrapped(value) if isinstance(value, str) else parsed(value)
    if isinstance(value, dict):
        value = _without_envelope(value)
    if _is_broken_json(value) or (isinstance(value, str) and value.startswith("{") and not value.endswith("}")):
        return None, "missing"
    return _recorded(value)


def _without_envelope(value: dict[str, Any]) -> Any:
    """Decorators record a Python call as its args and kwargs."""
    keywords, positional = value.get("kwargs"), value.get("args", [])
    if not isinstance(keywords, dict) or not isinstance(positional, list):
        return value
    if "args" not in value and len(value) > 1:
        return value
    if not positional:
        return keywords
    if len(positional) == 1 and not keywords:
        return positional[0]
    return [*positional, *keywords.values()]


def tool_result(value: Any) -> tuple[str | None, bool | None]:
    """A result as JSON, out of its content blocks, and whether it says that the tool failed."""
    if type(value) is str and _is_prose(value):
        return _marked(value), reports_error(value) or None
    if value is None or (type(value) is str and value and text(value) is None):
        return None, None
    value = _unwrapped(value)
    failed: bool | None = reports_error(value) or None
    if isinstance(value, dict):
        said = first(value, "isError", "is_error")
        if isinstance(said, bool):
            failed = failed or said
        if isinstance(value.get("content"), list) and (isinstance(said, bool) or _block_text(value["content"])):
            value = first(value, "structuredContent", "structured_content", "content")
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and value[0].keys() == {"json"}:
        value = value[0]["json"]  # Bedrock's block
    elif isinstance(value, list) and (joined := _block_text(value)) is not None:
        value = _unwrapped(joined)
    if _is_broken_json(value) and not value.endswith(names.CUT):
        return None, failed
    if isinstance(value, str) and value[:1] in "-0123456789tfn" and (scalar := parsed(value)) is not UNREADABLE:
        value = scalar
    return _marked(value), failed


def _block_text(blocks: list[Any]) -> str | None:
    """The text of a list that holds nothing but text blocks."""
    pieces = []
    for block in blocks:
        if not isinstance(block, dict) or block.get("type", "text" if len(block) == 1 else "") not in _TEXT_BLOCKS:
            return None
        piece = first(block, "text", "content") if "type" in block else block.get("text")
        if not isinstance(piece, str):
            return None
        pieces.append(piece)
    return "\n".join(pieces) if pieces else None


_TEXT_BLOCKS = ("text", "input_text", "output_text")
