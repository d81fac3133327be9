"""Lists that an emitter wrote as many attributes: prefix.0.key, prefix.1.key.0.other and so on."""

from collections import defaultdict
from typing import Any

_DEEPEST_KEY = 11


class _Branch(dict[str, Any]):
    """A map that was built here, from keys."""


def unflatten(attributes: dict[str, Any], prefix: str) -> list[Any] | None:
    """The whole list, or None if no attribute belongs to it."""
    return [item_of(attributes, *group) for group in group_keys(attributes, prefix)] or None


def group_keys(attributes: dict[str, Any], prefix: str) -> list[tuple[str, list[str]]]:
    """For each item in order: its stem, such as prefix.0, and its keys."""
    groups, start = defaultdict(list), len(prefix)
    for key in attributes:
        if prefix in key and key.startswith(prefix):  # `in` rules a key out at a third of the cost
            groups[key[start:].partition(".")[0]].append(key)
    return [(prefix + index, groups[index]) for index in sorted(filter(_is_index, groups), key=int)]


def item_of(attributes: dict[str, Any], stem: str, keys: list[str]) -> Any:
    """One item, from what group_keys gave for it. Where a key has both a value and keys below it, those win."""
    tree: dict[str, Any] = {}
    start = len(stem) + 1
    for key in keys:
        if key != stem:
            *path, last = key[start:].split(".", _DEEPEST_KEY)
            node = tree
            for step in path:
                # A map that is an attribute's value is copied, since the span is stored as it came.
                below = node.get(step)
                node[step] = node = below if type(below) is _Branch else _Branch(below if type(below) is dict else ())
            node.setdefault(last, attributes[key])
    return _with_lists(tree or attributes[stem])


def _is_index(key: str) -> bool:
    return key.isdecimal() and len(key) < 10


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and all(map(_is_index, node)):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(value) if isinstance(value, dict) else value for key, value in node.items()}
