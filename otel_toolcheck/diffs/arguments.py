"""Arguments less the paths that are ignored, and the differences between two sets of them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.names import CUT
from otel_toolcheck.rules.patterns import matches
from otel_toolcheck.rules.values import ABSENT, equal, has_marks

_IGNORED = "[ignored]"
_ANY_DEPTH = "**"


class Change(NamedTuple):
    path: str
    old: Any  # either may be ABSENT
    new: Any


class Ignored:
    """Paths such as `request_id`, `filter.since`, `items[*].id`, `**.id`, or for one tool `search:query`."""

    def __init__(self, paths: Sequence[str] = ()) -> None:
        self._paths: list[tuple[str, tuple[str, ...]]] = []
        for written in paths:
            tool, _, path = written.rpartition(":")
            keys = tuple(
                re.sub(r"\[(\d+|\*)?]", lambda index: f".{index[1] or '*'}", path).removeprefix(".").split(".")
            )
            if "" in keys or keys[-1] == _ANY_DEPTH:
                raise ToolcheckError(
                    f"{written!r} is not the path of an argument; write it like id, filter.since, items[*].id, "
                    "**.id or search:query"
                )
            self._paths.append((tool or "*", keys))

    def removed_from(self, tool: str, args: Any) -> Any:
        return _without(args, [keys for pattern, keys in self._paths if matches(pattern, tool)])


def _without(value: Any, paths: list[tuple[str, ...]]) -> Any:
    if not paths or not isinstance(value, dict | list):
        return value
    deep = [path for path in paths if path[0] == _ANY_DEPTH]
    here = [path[1:] if path[0] == _ANY_DEPTH else path for path in paths]
    kept = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        rests = [path[1:] for path in here if matches(path[0], str(key))]
        if () not in rests:
            kept[key] = _without(item, rests + deep)
    # A list keeps its places, so that the items after an ignored one keep their paths.
    return kept if isinstance(value, dict) else [kept.get(index, _IGNORED) for index in range(len(value))]


def changes(old: Any, new: Any, path: str = "") -> Iterator[Change]:
    """Each value that surely differs. A part that was masked or cut off on either side is passed over."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if key != CUT and (key in old or CUT not in old) and (key in new or CUT not in new):
                yield from changes(old.get(key, ABSENT), new.get(key, ABSENT), f"{path}.{key}" if path else key)
    elif isinstance(old, list) and isinstance(new, list) and (len(old) == len(new) or CUT in old[-1:] + new[-1:]):
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from changes(*pair, f"{path}[{index}]")
    elif ABSENT in (old, new) or _differ(old, new):
        yield Change(path or "arguments", old, new)


def _differ(old: Any, new: Any) -> bool:
    if not (has_marks(old) or has_marks(new)):
        return not equal(old, new, partial=False)
    if isinstance(old, str) and isinstance(new, str) and has_marks(old) and has_marks(new):
        return old != new
    return equal(old, new, partial=True) is False and equal(new, old, partial=True) is False
