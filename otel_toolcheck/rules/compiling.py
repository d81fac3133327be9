"""Expressions as SQL, made of the macros in queries/check/expressions.sql. Every literal is a bound parameter.

A rule's file first lists what the expressions read of each call, as `reads`, and then evaluates them on that list. So
each path is followed once, and the message has the values at hand.
"""

import hashlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from otel_toolcheck.rules.expressions import (
    Constant,
    Expression,
    Key,
    Matches,
    Name,
    Node,
    Operation,
    Quantifier,
    Variable,
    children,
    kind_of,
    path_of,
    reads_of,
    spelled,
)
from otel_toolcheck.rules.patterns import pointer

_CACHED = 1024
# Each name as JSON text, from the columns of the macro with_names. The other call is a row of the same shape.
_COLUMNS = {
    "tool": "to_json(name)::VARCHAR",
    "args": "args",
    "result": "result",
    "failed": "failed::VARCHAR",
    "agent": "agent_json",
    "intent": "intent_json",
    "model": "to_json(model)::VARCHAR",
    "attributes": "expr_attributes(attributes)",
    "user_message": "user_message_json",
}
_OF_RUN = {"intent", "model", "attributes", "user_message"}
_MACROS = {
    "==": "expr_equal({}, {})",
    **{sign: f"(expr_order({{}}, {{}}) {sign} 0)" for sign in ("<", "<=", ">", ">=")},
    "in": "expr_in({}, {})",
    "len": "expr_len({})",
    "lower": "expr_lower({})",
}


@dataclass(frozen=True)
class Compiled:
    """What one run of a rule's file needs: the SQL for each word in braces, and the parameters."""

    parts: dict[str, str]
    parameters: dict[str, Any]

    @cached_property
    def variant(self) -> str:
        """The same for entries that compile alike, which are then judged together."""
        return hashlib.blake2b(repr(self).encode(), digest_size=12).hexdigest()


@lru_cache(_CACHED)
def condition(if_: Expression | None, must: Expression) -> Compiled:
    compiler = _Compiler(must, if_)
    return compiler.compiled({"if": compiler.test(if_), "must": compiler.test(must)})


@lru_cache(_CACHED)
def limit(if_: Expression | None, sum_: Expression | None, per: Expression | None) -> Compiled:
    compiler = _Compiler(sum_, per, if_)
    parts = {
        "if": compiler.test(if_),
        "sum": compiler.json(sum_.tree) if sum_ else "'1'",
        "per": compiler.json(per.tree) if per else "'true'",
    }
    return compiler.compiled(parts)


@lru_cache(_CACHED)
def order(if_: Expression | None, where: Expression | None) -> Compiled:
    """What depends on one call alone is a term, worked out once for that call; only the rest is tried on each pair."""
    compiler = _Compiler(where, if_)
    terms = list(dict.fromkeys(_terms(where.tree))) if where else []
    own, other = ([term for term in terms if _sides(term) == {side}] for side in (False, True))
    parts = {
        "if": compiler.test(if_),
        "terms": _list(map(compiler.json, own)),
        "other_terms": _list(map(compiler.json, other)),
    }
    compiler.ready = _places("own.terms", own) | _places("other.terms", other)
    return compiler.compiled(parts | {"where": compiler.test(where)})


@lru_cache(_CACHED)
def provenance(fields: tuple[str, ...]) -> Compiled:
    """`fields` are all that the entry's sources name. DuckDB searches at any depth only along a constant path."""
    compiler = _Compiler()
    quoted = (field.replace("\\", "\\\\").replace('"', '\\"') for field in fields)
    paths = [compiler.bind(f'$.."{field}"') for field in quoted]
    under = ", ".join(f"json_extract(result, {path})" for path in paths)
    return Compiled({"under_fields": f"[{under}]::VARCHAR[][]"}, compiler.parameters | {"fields": list(fields)})


def _list(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]::VARCHAR[]"


def _places(column: str, nodes: Iterable[Node]) -> dict[Node, str]:
    return {node: f"{column}[{place}]" for place, node in enumerate(nodes, 1)}


def _sides(node: Node) -> set[bool]:
    """For each call that it reads, whether that is the other one."""
    return {path_of(read)[0] == "other" for read in reads_of(node)}


def _variables(node: Node) -> set[Variable]:
    """Those that a `for` outside it gives."""
    inner = {node} if isinstance(node, Variable) else set().union(*map(_variables, children(node)))
    return inner - {node.variable} if isinstance(node, Quantifier) else inner


def _terms(node: Node) -> Iterator[Node]:
    if len(_sides(node)) == 1 and not _variables(node):
        yield node
    else:
        for child in children(node):
            yield from _terms(child)


class _Compiler:
    def __init__(self, *expressions: Expression | None) -> None:
        reads = list(dict.fromkeys(read for each in expressions if each for read in each.reads))
        self._own, self._other = ([read for read in reads if _sides(read) == {side}] for side in (False, True))
        # The nodes whose values, as JSON, the statement has worked out already.
        self.ready = _places("reads", self._own) | _places("reads", self._other)
        self.parameters: dict[str, Any] = {}
        self._numbers = itertools.count(1)

    def compiled(self, parts: dict[str, str]) -> Compiled:
        self.ready = {}
        lists = {"reads": _list(map(self.json, self._own)), "other_reads": _list(map(self.json, self._other))}
        own, other = [path_of(read) for read in self._own], [path_of(read)[1:] for read in self._other]
        names = {path[0] for path in own + other}
        described = {
            "paths": [spelled(path) for path in own],
            "names": [path[0] for path in own],
            # As in "get_order's total".
            "other_paths": [spelled(path[1:] if path[0] == "result" and path[1:] else path) for path in other],
            "other_names": [path[0] for path in other],
            "reads_args": "args" in names,
            "reads_result": "result" in names,
            "reads_run": not names.isdisjoint(_OF_RUN),
            "reads_user": "user_message" in names,
        }
        return Compiled(parts | lists, self.parameters | described)

    def bind(self, text: str) -> str:
        self.parameters[name := f"literal{next(self._numbers)}"] = text
        return f"${name}::VARCHAR"

    def test(self, expression: Expression | None) -> str:
        return self._boolean(expression.tree) if expression else "true"

    def json(self, node: Node) -> str:
        """SQL for the node's value as JSON text, or NULL when it is unknown."""
        if node in self.ready:
            return self.ready[node]
        match node:
            case Constant(text):
                return self.bind(text)
            case Name("args" | "result" | "other.args" | "other.result"):  # written anew, as a part of them would be
                return f"json_extract({self._container(node)}, '$')::VARCHAR"
            case Name(name):
                return _COLUMNS[name.removeprefix("other.")]
            case Variable(depth):
                return f"item{depth}"
            case Key(of, key):
                return self._key(of, key)
            case Operation() if kind_of(node) != "boolean":
                return self._operation(node)
        return f"({self._boolean(node)})::VARCHAR"

    def _boolean(self, node: Node) -> str:
        match None if node in self.ready else node:
            case Operation("and" | "or" as word, operands):
                return f"({f' {word.upper()} '.join(map(self._boolean, operands))})"
            case Operation("not", [operand]):
                return f"(NOT {self._boolean(operand)})"
            case Operation() as operation if kind_of(node) == "boolean":
                return self._operation(operation)
            case Matches(value, pattern):
                return self._call(f"expr_matches({{}}, {self.bind(pattern)})", value)
            case Quantifier(function, variable, items, test):
                item = self.json(variable)
                each = f"lambda {item}: CASE WHEN {item} <> expr_cut() THEN {self._boolean(test)} END"
                return self._let(f"list_transform(expr_items({self.json(items)}), {each})", f"expr_{function}({{}})")
        return f"expr_truth({self.json(node)})"

    def _operation(self, node: Operation) -> str:
        if node.operator == "list":
            items = ", ".join(self._call("expr_item({})", item) for item in node.operands)
            return f"('[' || concat_ws(',', {items}) || ']')"
        if node.operator in _MACROS:
            return self._call(_MACROS[node.operator], *node.operands)
        numbers = ", ".join(self._call("expr_number({})", operand) for operand in node.operands)
        found = f"{{0}}[1] {node.operator} {{0}}[2]"
        largest = "greatest(abs({0}[1]), abs({0}[2]))" if node.operator in "+-" else f"abs({found})"
        return self._let(f"[{numbers}]", f"expr_rounded({found}, {largest})")

    def _container(self, node: Node) -> str:
        return _COLUMNS[node.name.removeprefix("other.")] if isinstance(node, Name) else self.json(node)

    def _key(self, of: Node, key: str | int) -> str:
        if isinstance(key, int):
            path = self.bind(f"$[{key}]" if key >= 0 else f"$[#{key}]")
            return self._call(f"expr_index({{}}, {path}, {key < 0})", of)
        if of == Name("attributes"):
            return f"json_extract(attributes, {self.bind(pointer(key))})::VARCHAR"
        macro = f"expr_key({{}}, {self.bind(pointer(key))})"
        return macro.format(self._container(of)) if isinstance(of, Name) else self._call(macro, of)

    def _call(self, macro: str, *operands: Node) -> str:
        """A macro repeats its arguments, so each that takes any work is first given a name."""
        names = []
        lets = []
        for operand in operands:
            names.append(self.json(operand))
            if operand not in self.ready and not isinstance(operand, Constant | Variable):
                lets.append((names.pop(), f"value{next(self._numbers)}"))
                names.append(lets[-1][1])
        sql = macro.format(*names)
        for value, name in lets:
            sql = f"list_transform([{value}], lambda {name}: {sql})[1]"
        return sql

    def _let(self, value: str, body: str) -> str:
        name = f"value{next(self._numbers)}"
        return f"list_transform([{value}], lambda {name}: {body.format(name)})[1]"
