"""The messages that a model call was sent. Each call repeats those of the last, so they are read lazily and cached."""

from collections.abc import Callable
from typing import Any

import msgspec

from otel_toolcheck.dialects.flattened import group_keys, item_of
from otel_toolcheck.dialects.memory import memory
from otel_toolcheck.messages.reading import ROLES, read_message, role_of
from otel_toolcheck.messages.types import Message
from otel_toolcheck.messages.values import decode_json, sequence

_SHORTEST_CACHED = 4096
# The agents of one trace are told apart by how their histories begin.
_KEY_CHARACTERS = 256


class History(msgspec.Struct):
    roles: list[str]
    message: Callable[[int], Message]  # reads the one at an index


class CachedHistory(msgspec.Struct):
    """A history that the next call is likely to continue."""

    opening: str  # how any longer history begins: the text, with a comma for its last bracket
    messages: list[dict[str, Any]]
    roles: list[str]
    read: dict[int, Message]

    def message(self, index: int) -> Message:
        if (found := self.read.get(index)) is None:
            found = self.read[index] = read_message(self.messages[index])
        return found


def listed_history(listed: list[Any] | None) -> History:
    messages = [raw for raw in listed or () if isinstance(raw, dict)]
    return History(list(map(role_of, messages)), lambda index: read_message(messages[index]))


def written_history(written: Any, trace_id: str) -> History:
    """From an attribute's value. Of text that continues an earlier history of the trace, only the rest is parsed."""
    if type(written) is not str or len(written) < _SHORTEST_CACHED or written[0] != "[" or written[-1] != "]":
        return listed_history(sequence(written))
    histories, key = memory.get().histories, (trace_id, written[:_KEY_CHARACTERS])
    earlier, rest = CachedHistory("", [], [], {}), written
    if (last := histories.get(key)) and written.startswith(last.opening):
        earlier, rest = last, f"[{written[len(last.opening) :]}"
    try:
        items = decode_json(rest)
    except (ValueError, RecursionError):
        items = None
    if not items:
        return listed_history(sequence(written))
    added = [raw for raw in items if isinstance(raw, dict)]
    whole = CachedHistory(
        f"{written[:-1]},", earlier.messages + added, [*earlier.roles, *map(role_of, added)], earlier.read
    )
    histories.put(key, whole, len(written))
    return History(whole.roles, whole.message)


def flattened_history(
    attributes: dict[str, Any], prefix: str, role_key: str, convert: Callable[[Any], dict[str, Any]]
) -> History:
    """From keys such as prefix.0.role_key. `convert` makes a message of an item, and is called only if it is read."""
    groups = group_keys(attributes, prefix)

    def raw(index: int) -> dict[str, Any]:
        return convert(item_of(attributes, *groups[index]))

    stated = [attributes.get(f"{stem}.{role_key}") for stem, _ in groups]
    roles = [ROLES.get(role, role) if type(role) is str else role_of(raw(at)) for at, role in enumerate(stated)]
    return History(roles, lambda index: read_message(raw(index)))
