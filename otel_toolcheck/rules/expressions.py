"""The tree of a parsed expression. parsing.py builds it, evaluation.py evaluates it, and compiling.py makes it SQL."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

Operator = Literal["==", "<", "<=", ">", ">=", "in", "and", "or", "not", "+", "-", "*", "/", "len", "lower", "list"]
Kind = Literal["boolean", "number", "text", "list", "null", "any"]
Path = tuple[str | int, ...]  # a name and the keys under it, such as ("other", "result", "total")

NAMES = ("tool", "args", "result", "failed", "agent", "intent", "model", "attributes", "user_message")
OTHER_NAMES = ("other.tool", "other.args", "other.result")

_KIND_OF_NAME: dict[str, Kind] = {
    "failed": "boolean",
    **dict.fromkeys(("tool", "other.tool", "model", "user_message"), "text"),
}
_KIND_OF_OPERATOR: dict[str, Kind] = {
    **dict.fromkeys(("+", "-", "*", "/", "len"), "number"),
    "lower": "text",
    "list": "list",
}
_KIND_OF_TYPE: dict[type, Kind] = {bool: "boolean", int: "number", float: "number", str: "text", list: "list"}


@dataclass(frozen=True)
class Constant:
    json: str  # as text, since Python holds 1 and True equal

    @cached_property
    def value(self) -> Any:
        return json.loads(self.json)


@dataclass(frozen=True)
class Name:
    name: str  # of NAMES or OTHER_NAMES


@dataclass(frozen=True)
class Variable:
    """The item of the `for` that has `depth` others around it."""

    depth: int


@dataclass(frozen=True)
class Key:
    of: "Node"
    key: str | int


@dataclass(frozen=True)
class Operation:
    operator: Operator
    operands: tuple["Node", ...]


@dataclass(frozen=True)
class Matches:
    value: "Node"
    pattern: str


@dataclass(frozen=True)
class Quantifier:
    function: Literal["any", "all"]
    variable: Variable
    items: "Node"
    test: "Node"


Node: TypeAlias = Constant | Name | Variable | Key | Operation | Matches | Quantifier


@dataclass(frozen=True)
class Expression:
    text: str  # as it was written, on one line
    tree: Node

    @cached_property
    def reads(self) -> tuple[Node, ...]:
        """Each name that it reads, with the keys that it follows from there; each once, in the order written."""
        return tuple(dict.fromkeys(reads_of(self.tree)))

    @property
    def paths(self) -> list[Path]:
        """The same as `reads`, like ("args", "items", 0) or ("other", "result", "total")."""
        return [path_of(node) for node in self.reads]

    def __str__(self) -> str:
        return self.text


def kind_of(node: Node) -> Kind:
    """What its value is, whenever that is known."""
    match node:
        case Constant():
            return _KIND_OF_TYPE.get(type(node.value), "null")
        case Name(name):
            return _KIND_OF_NAME.get(name, "any")
        case Operation(operator):
            return _KIND_OF_OPERATOR.get(operator, "boolean")
        case Matches() | Quantifier():
            return "boolean"
    return "any"


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Key(inner) | Matches(inner):
            return (inner,)
        case Operation(_, operands):
            return operands
        case Quantifier(_, _, items, test):
            return items, test
    return ()


def path_of(node: Node) -> Path:
    """Empty unless the node is a name, or keys under one."""
    if isinstance(node, Key):
        return (*above, node.key) if (above := path_of(node.of)) else ()
    return tuple(node.name.split(".")) if isinstance(node, Name) else ()


def reads_of(node: Node) -> Iterator[Node]:
    if path_of(node):
        yield node
    else:
        for child in children(node):
            yield from reads_of(child)


def spelled(path: Path) -> str:
    """A path as an expression would have it."""
    parts = (f".{part}" if str(part).isidentifier() else f"[{part!r}]" for part in path)
    return "".join(parts).removeprefix(".")
