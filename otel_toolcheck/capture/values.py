"""What is kept of a value: a snapshot in plain JSON, with secrets masked and long parts cut."""

import dataclasses
import datetime
import decimal
import enum
import json
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NoReturn

import msgspec

from otel_toolcheck.capture.logs import warn_once
from otel_toolcheck.masking import is_secret_at, is_secret_in, mask_text
from otel_toolcheck.names import CUT, MASKED
from otel_toolcheck.otlp.sdk import plain_float, sound_text
from otel_toolcheck.rules.patterns import matches

Mask = Callable[[str, Any], Any]
Fields = Mapping[str, Any]

LEVELS = ("names", "args", "all")

MAX_STRING = 8_192
# Each argument has its own allowance, so a request and its call are cut alike whatever their order or defaults.
MAX_ARGUMENT = 32_768
MAX_ARGUMENTS = 256
MAX_DEPTH = 24
_MAX_ERROR = 1_000
_ITEM_COST = 8
_SHORTEST_SECRET = 4

_NOTHING: Fields = {}
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def fields(value: Any) -> Fields:
    """The fields of a dict or of an SDK model; none for anything else."""
    if type(value) is dict:
        return value
    if value is None:
        return _NOTHING
    extra = getattr(value, "__pydantic_extra__", _NOTHING)
    if extra:
        return {**value.__dict__, **extra}
    if extra is not _NOTHING or hasattr(value, "__pydantic_fields_set__"):
        return value.__dict__  # type: ignore[no-any-return]
    return value if isinstance(value, Mapping) else getattr(value, "__dict__", _NOTHING)


def items(value: Any) -> list[Any] | tuple[Any, ...]:
    """A list's items. An iterator has none: reading it would take them from the SDK."""
    return value if isinstance(value, (list, tuple)) else ()


def text(value: Any) -> str | None:
    """A string that is not empty, else None: the SDKs validate neither requests nor responses."""
    return value if isinstance(value, str) and value else None


def to_json(value: Any) -> str:
    try:
        return _encode(value).decode()
    except UnicodeEncodeError:
        return sound_text(json.dumps(value, ensure_ascii=False))


def from_json(source: str | bytes) -> Any:
    """Raises ValueError."""
    try:
        return _decode(source)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        pass
    try:  # msgspec also refuses half a surrogate pair, which models do write
        return json.loads(source, parse_constant=_refuse)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def parse_arguments(written: Any) -> Any:
    """The arguments that a model wrote, as a value. What is not JSON stays the string that it is."""
    if not isinstance(written, str):
        return {} if written is None else written
    try:
        value = from_json(written)
    except ValueError:
        return written if written.strip() else {}
    return written if isinstance(value, str) else value


def plain(value: Any) -> Any:
    """One level of a value as JSON has it. An unknown object gives only its type: its repr might hold anything."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float | decimal.Decimal):
        return plain_float(float(value))
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, uuid.UUID | PurePath):
        return str(value)
    if hasattr(type(value), "model_fields") and hasattr(value, "__pydantic_fields_set__"):
        declared = type(value).model_fields
        given = value.__pydantic_fields_set__
        return {getattr(declared.get(key), "alias", None) or key: v for key, v in fields(value).items() if key in given}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value) if field.repr}
    return f"<{type(value).__name__}>"


def snapshot(value: Any, depth: int = 64) -> Any:
    """A whole copy in plain JSON that shares the original's strings, so that the two compare quickly."""
    kind = type(value)
    if kind is str or kind is int:
        return value
    if kind is not dict and kind is not list:
        value = plain(value)
    if isinstance(value, dict):
        return {str(key): snapshot(item, depth - 1) for key, item in value.items()} if depth else {CUT: True}
    if isinstance(value, list):
        return [snapshot(item, depth - 1) for item in value] if depth else [CUT]
    return value


class Policy:
    """A capture level, what is recorded beyond it, and the user's masking hook."""

    def __init__(
        self, level: str, mask: Mask | None = None, results: Sequence[str] = (), questions: bool = False
    ) -> None:
        self.arguments = level != "names"
        self.content = level == "all"
        self.questions = questions or self.content
        self._results = results
        self._mask = mask

    def keeps_result_of(self, tool: str | None) -> bool:
        return self.content or any(matches(pattern, tool or "") for pattern in self._results)

    def keep(self, value: Any, key: str) -> Any:
        """The value as it may be recorded. `key` is what the hook is told of a value that is under no key."""
        if type(value) is not dict:
            value = plain(value)
            if not isinstance(value, dict):
                return self._keep(value, key, [MAX_ARGUMENT], MAX_DEPTH)
        kept: dict[str, Any] = {}
        for name, item in value.items():
            if len(kept) == MAX_ARGUMENTS:
                return kept | {CUT: True}
            name = name if type(name) is str else str(plain(name))
            if is_secret_in(value, name):
                item = MASKED
            elif type(item) is str and not self._mask:
                item = _kept_string(item)
            else:
                item = self._keep(item, name, [MAX_ARGUMENT], MAX_DEPTH)
            kept[name[:MAX_STRING]] = item
        return kept

    def keep_arguments(self, arguments: Any) -> Any:
        return self.keep(arguments, "arguments")

    def keep_result(self, result: Any) -> Any:
        """Results travel as JSON text, in which keys would hide from masking."""
        if isinstance(result, str):
            result = parse_arguments(result) if result.lstrip()[:1] in ("{", "[") else result
        return self.keep(result, "result")

    def keep_question(self, text: str) -> str:
        return self.keep_text(text, "content")

    def keep_text(self, value: str, key: str) -> str:
        kept = self.keep(value, key)
        return sound_text(kept) if isinstance(kept, str) else to_json(kept)

    def keep_error(self, error: BaseException | str, arguments: Any = None) -> str:
        """An error's message, which often quotes the arguments."""
        if not self.arguments:
            return ""
        try:
            message = str(error)[:MAX_STRING]
        except Exception:
            return ""
        for secret in _secrets(arguments, MAX_DEPTH):
            message = message.replace(secret, MASKED)
        message = self.keep_text(message, "error")
        return message if len(message) <= _MAX_ERROR else message[:_MAX_ERROR] + CUT

    def _keep(self, value: Any, key: str, allowance: list[int], depth: int, hook: bool = True) -> Any:
        kind = type(value)
        if kind is not str and kind is not int and kind is not dict and kind is not list:
            value = plain(value)
            kind = type(value)
        allowance[0] -= _ITEM_COST
        if kind is dict:
            kept: dict[str, Any] = {}
            for name, item in value.items():
                if allowance[0] <= 0 or not depth:
                    return kept | {CUT: True}
                name = (name if type(name) is str else str(plain(name)))[:MAX_STRING]
                allowance[0] -= len(name)
                kept[name] = MASKED if is_secret_in(value, name) else self._keep(item, name, allowance, depth - 1, hook)
            return kept
        if kind is list:
            listed: list[Any] = []
            for item in value:
                if allowance[0] <= 0 or not depth:
                    return [*listed, CUT]
                secret = is_secret_at(value, len(listed))
                listed.append(MASKED if secret else self._keep(item, key, allowance, depth - 1, hook))
            return listed
        if hook and self._mask:
            return self._keep(_ask(self._mask, key, value), key, allowance, depth, hook=False)
        if kind is str:
            value = _kept_string(value)
            allowance[0] -= len(value)
        elif kind is int and value.bit_length() > MAX_STRING:
            return CUT
        return value


def _ask(mask: Mask, key: str, value: Any) -> Any:
    try:
        return mask(key, value)
    except Exception as error:
        warn_once("mask", "the mask hook raised %s, so such values are masked whole", type(error).__name__)
        return MASKED


def _kept_string(value: str) -> str:
    """Masked before it is cut, or a secret at the cut would lose the shape that it is known by."""
    kept = mask_text(value[: 2 * MAX_STRING])
    return kept if len(kept) <= MAX_STRING and len(value) <= 2 * MAX_STRING else kept[:MAX_STRING] + CUT


def _secrets(value: Any, depth: int, secret: bool = False) -> Iterator[str]:
    if isinstance(value, dict) and depth:
        for key, item in value.items():
            yield from _secrets(item, depth - 1, secret or is_secret_in(value, str(key)))
    elif isinstance(value, list | tuple) and depth:
        for item in value:
            yield from _secrets(item, depth - 1, secret)
    elif secret and type(value) in (str, int) and len(str(value)) >= _SHORTEST_SECRET:
        yield str(value)
