"""What a Reader caches from span to span, so that text which is sent again is not parsed again."""

from collections.abc import Hashable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    from otel_toolcheck.dialects.definitions import Definition
    from otel_toolcheck.dialects.history import CachedHistory

_Value = TypeVar("_Value")

# Enough for the latest history of 20 agents at their 500th turn.
_HISTORY_CHARACTERS = 24 << 20
_TOOL_SET_CHARACTERS = 4 << 20


class SizedCache(Generic[_Value]):
    """Holds values up to a total size, and evicts the oldest first. The latest stays, however large."""

    def __init__(self, capacity: int) -> None:
        self._free = capacity
        self._held: dict[Hashable, tuple[_Value, int]] = {}

    def get(self, key: Hashable) -> _Value | None:
        held = self._held.get(key)
        return held[0] if held else None

    def put(self, key: Hashable, value: _Value, size: int) -> None:
        if replaced := self._held.pop(key, None):
            self._free += replaced[1]
        self._free -= size
        while self._free < 0 and self._held:
            self._free += self._held.pop(next(iter(self._held)))[1]
        self._held[key] = (value, size)


class Memory:
    def __init__(self) -> None:
        # Most calls offer the same few sets of tools, so facts carry only an id.
        self.tool_sets: dict[str, list[Definition]] = {}
        # For each of those sets, the full name of each tool in a namespace, which some emitters drop from a request.
        self.namespaced: dict[str, dict[str, str]] = {}
        # By the text of the definitions. The id of those that cannot be read is empty.
        self.tool_set_ids: SizedCache[str] = SizedCache(_TOOL_SET_CHARACTERS)
        self.histories: SizedCache[CachedHistory] = SizedCache(_HISTORY_CHARACTERS)


memory: ContextVar[Memory] = ContextVar("memory")
