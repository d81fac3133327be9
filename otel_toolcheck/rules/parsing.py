"""An expression's text as a tree. The syntax is a small part of Python's, read with `ast` and never run."""

import ast
import json
import keyword
import re
import sys
import warnings
from typing import Any, Literal

from otel_toolcheck.rules.documents import suggest
from otel_toolcheck.rules.expressions import (
    NAMES,
    OTHER_NAMES,
    Constant,
    Expression,
    Key,
    Matches,
    Name,
    Node,
    Operation,
    Operator,
    Quantifier,
    Variable,
    kind_of,
)
from otel_toolcheck.rules.patterns import valid_regex
from otel_toolcheck.rules.values import as_json

_MAX_LENGTH = 10_000
_MAX_DEPTH = 20
_MAX_INDEX = 10**9

_WORDS = {"true": True, "false": False, "null": None}
_ARITHMETIC: dict[type, Operator] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_COMPARISONS: dict[type, Operator] = {
    ast.Eq: "==",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
}
_NEGATED: dict[type, Operator] = {ast.NotEq: "==", ast.NotIn: "in"}
_USAGE = {
    "len": "len(args.items)",
    "lower": "lower(args.name)",
    "matches": "matches(args.to, '@example[.]com$')",
    "any": "any(item.price > 100 for item in args.items)",
    "all": "all(item.price < 100 for item in args.items)",
}
_SYNTAX_HINTS = {"&&": "and", r"\|\|": "or", "!(?!=)": "not", "===|(?<![=!<>])=(?!=)": "=="}
_KIND_WORDS = {"number": "a number", "text": "text", "list": "a list", "null": "null", "boolean": "true or false"}


class ExpressionError(ValueError):
    def __init__(self, reason: str, offset: int = 0) -> None:
        super().__init__(reason)
        self.offset = offset  # in characters, from 0


def parse(text: str, *, other: bool = False, condition: bool = True) -> Expression:
    """Raises ExpressionError. `other` allows the names of the other call; a `condition` must be true or false."""
    if len(text) > _MAX_LENGTH:
        raise ExpressionError(f"an expression may have at most {_MAX_LENGTH:,} characters")
    if unsafe := re.search("[\0\ud800-\udfff]", text):
        raise ExpressionError(f"an expression cannot hold the character {unsafe[0]!a}", unsafe.start())
    line = re.sub("[\r\n]", " ", text).strip()
    parser = _Parser(line, len(text) - len(text.lstrip()), other=other)
    try:
        with warnings.catch_warnings(action="ignore"):  # '\d' is meant as it is written
            body = ast.parse(line, mode="eval").body
    except SyntaxError as error:
        unquoted = re.sub(r"""'[^']*'|"[^"]*\"""", "", line)
        hint = next((f"; write {word}" for sign, word in _SYNTAX_HINTS.items() if re.search(sign, unquoted)), "")
        if word := next(filter(keyword.iskeyword, re.findall(r"[\w\]]\.(\w+)", unquoted)), None):
            hint = f"; write ['{word}'] in place of .{word}"
        offset = error.offset - 1 if error.offset else len(line)
        raise ExpressionError(f"this is not an expression: {error.msg}{hint}", parser.indent + offset) from None
    except (RecursionError, MemoryError):
        raise ExpressionError(f"it is nested more than {_MAX_DEPTH} deep") from None
    if "#" in line.encode()[body.end_col_offset :].decode():  # lines were joined, so it could hide the rest
        raise ExpressionError("an expression cannot hold a comment", parser.indent + line.rindex("#"))
    return Expression(line, parser.condition(body) if condition else parser.value(body))


class _Parser:
    def __init__(self, line: str, indent: int, *, other: bool) -> None:
        self._line, self.indent, self._other = line, indent, other
        self._variables: list[str] = []
        self._depth = 0

    def condition(self, node: ast.expr) -> Node:
        if (kind := kind_of(parsed := self.value(node))) not in ("boolean", "any"):
            raise self._error(node, f"expected something true or false, got {_KIND_WORDS[kind]}; compare it")
        return parsed

    def value(self, node: ast.expr) -> Node:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise self._error(node, f"it is nested more than {_MAX_DEPTH} deep")
        parsed = self._value(node)
        self._depth -= 1
        return parsed

    def _value(self, node: ast.expr) -> Node:
        match node:
            case ast.Constant(str() | int() | float() | None as value):
                return self._constant(node, value)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)) if not isinstance(number, bool):
                return self._constant(node, -number)
            case ast.List(items) | ast.Tuple(items):
                return _list(tuple(map(self.value, items)))
            case ast.Name(name):
                return self._name(node, name)
            case ast.Attribute(ast.Name("other"), key) | ast.Subscript(ast.Name("other"), ast.Constant(str(key))) if (
                "other" not in self._variables
            ):
                return self._name(node, f"other.{key}")
            case ast.Attribute(inner, key):
                return self._key(node, inner, key)
            case ast.Subscript(inner, index):
                return self._key(node, inner, self._index(index))
        return self._operation(node)

    def _operation(self, node: ast.expr) -> Node:
        match node:
            case ast.UnaryOp(ast.Not(), inner):
                return Operation("not", (self.condition(inner),))
            case ast.UnaryOp(ast.USub(), inner):
                return Operation("-", (Constant("0"), self._number(inner)))
            case ast.BoolOp(word, operands):
                return Operation("and" if isinstance(word, ast.And) else "or", tuple(map(self.condition, operands)))
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                return Operation(_ARITHMETIC[type(sign)], (self._number(left), self._number(right)))
            case ast.Compare(first, signs, rest):
                links = tuple(map(self._comparison, [first, *rest], signs, rest))
                return links[0] if len(links) == 1 else Operation("and", links)
            case ast.Call():
                return self._call(node)
        raise self._error(node, f"{ast.get_source_segment(self._line, node)!r:.60} is not part of this language")

    def _constant(self, node: ast.expr, value: Any) -> Constant:
        if isinstance(value, int | float) and abs(value) > sys.float_info.max:
            raise self._error(node, "this number is too large")
        if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
            raise self._error(node, "this text holds half of a surrogate pair; write the character itself")
        return Constant(as_json(value))

    def _name(self, node: ast.expr, name: str) -> Node:
        if name in self._variables:
            return Variable(len(self._variables) - 1 - self._variables[::-1].index(name))
        if name in _WORDS:
            return Constant(json.dumps(_WORDS[name]))
        known = NAMES + OTHER_NAMES if self._other else NAMES
        if name in known:
            return Name(name)
        if name.partition(".")[0] == "other" and not self._other:
            raise self._error(node, "`other` is known only in the `where` of an order")
        hint = suggest(name, [*known, *self._variables]) or f"; put text in quotes, or use one of {', '.join(known)}"
        raise self._error(node, f"unknown name {name!r}{hint}")

    def _key(self, node: ast.expr, inner: ast.expr, key: str | int) -> Key:
        if (kind := kind_of(of := self.value(inner))) not in ("any", "list"):
            raise self._error(node, f"this is {_KIND_WORDS[kind]}, which has no keys")
        if isinstance(of, Key) and of.of == Name("attributes") and isinstance(key, str):
            raise self._error(node, f"an attribute's name is one key: write attributes[{f'{of.key}.{key}'!r}]")
        return Key(of, key)

    def _index(self, node: ast.expr) -> str | int:
        key = parsed.value if isinstance(parsed := self.value(node), Constant) else None
        if (isinstance(key, str) and "\0" not in key) or (type(key) is int and abs(key) < _MAX_INDEX):
            return key
        raise self._error(node, "expected a key in quotes, or a whole number")

    def _number(self, node: ast.expr) -> Node:
        parsed = self.value(node)
        if (kind := kind_of(parsed)) in ("boolean", "list", "null"):
            raise self._error(node, f"expected a number, got {_KIND_WORDS[kind]}")
        return parsed

    def _comparison(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> Node:
        if (operator := (_COMPARISONS | _NEGATED).get(type(sign))) is None:
            raise self._error(left, "write == or != in place of `is`")
        read = self.value if operator in ("==", "in") else self._number
        compared = Operation(operator, (read(left), read(right)))
        return Operation("not", (compared,)) if type(sign) in _NEGATED else compared

    def _call(self, node: ast.Call) -> Node:
        name = node.func.id if isinstance(node.func, ast.Name) else None
        if name not in _USAGE:
            raise self._error(node, f"the only functions are {', '.join(_USAGE)}, written like {_USAGE['lower']}")
        match name, [] if node.keywords else node.args:
            case "len", [inner]:
                return Operation("len", (self.value(inner),))
            case "lower", [inner]:
                return Operation("lower", (self.value(inner),))
            case "matches", [inner, ast.Constant(str()) as pattern]:
                return Matches(self.value(inner), self._pattern(pattern))
            case "any" | "all", [ast.GeneratorExp(test, [loop]) | ast.ListComp(test, [loop])] if not loop.is_async:
                return self._quantifier("any" if name == "any" else "all", test, loop)
        raise self._error(node, f"write it like {_USAGE[name]}")

    def _pattern(self, node: ast.Constant) -> str:
        # To Python '\b' is a backspace, which nobody means in a regular expression.
        pattern = str(self._constant(node, node.value).value).replace("\b", r"\b")
        try:
            return valid_regex(pattern)
        except ValueError as error:
            raise self._error(node, str(error)) from None

    def _quantifier(self, function: Literal["any", "all"], test: ast.expr, loop: ast.comprehension) -> Quantifier:
        if not isinstance(loop.target, ast.Name) or loop.target.id in _WORDS:
            raise self._error(loop.target, "expected one name for the item")
        items, variable = self.value(loop.iter), Variable(len(self._variables))
        self._variables.append(loop.target.id)
        tested, filters = self.condition(test), tuple(map(self.condition, loop.ifs))
        self._variables.pop()
        if filters and function == "any":
            tested = Operation("and", (*filters, tested))
        elif filters:
            tested = Operation("or", (*(Operation("not", (each,)) for each in filters), tested))
        return Quantifier(function, variable, items, tested)

    def _error(self, node: ast.expr, reason: str) -> ExpressionError:
        return ExpressionError(reason, self.indent + len(self._line.encode()[: node.col_offset].decode()))


def _list(items: tuple[Node, ...]) -> Node:
    constants = [item.json for item in items if isinstance(item, Constant)]
    return Constant(f"[{','.join(constants)}]") if len(constants) == len(items) else Operation("list", items)
