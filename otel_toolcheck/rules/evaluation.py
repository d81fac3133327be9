"""Expressions evaluated in Python. queries/check/expressions.sql gives each operation the same meaning in SQL."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from otel_toolcheck.names import CUT, MASKED
from otel_toolcheck.rules.expressions import Constant, Key, Matches, Name, Node, Operation, Quantifier, Variable
from otel_toolcheck.rules.values import UNKNOWN, all_of, any_of, as_json, has_marks, is_abridged, is_hidden, negated

# The value of each name: JSON data, or UNKNOWN. A name that is left out is unknown.
Scope = Mapping[str, Any]

GAP = "\uffff"  # stands for the masked or cut part of a text while it is searched
JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
# One number with a unit or separators. As text, "$500" would be less than "$80".
_AMOUNT = r"^[^0-9]*[0-9][0-9,.'\p{Zs}]*[^0-9]*$"
_EXACT = 2**53  # from here on, two whole numbers can share one float


def evaluate(node: Node, scope: Scope, items: tuple[Any, ...] = ()) -> Any:
    """The value of a tree, or UNKNOWN. `items` are those of the `for`s around it."""
    value: Any
    match node:
        case Constant():
            value = node.value
        case Name(name):
            value = scope.get(name, UNKNOWN)
        case Variable(depth):
            value = items[depth]
        case Key(of, key):
            value = _under(evaluate(of, scope, items), key, absent=UNKNOWN if of == Name("attributes") else None)
        case Operation(name, operands):
            value = _OPERATIONS[name](*(evaluate(operand, scope, items) for operand in operands))
        case Matches(inner, pattern):
            value = _value(_matches(evaluate(inner, scope, items), pattern))
        case Quantifier(function, _, over, test):
            listed = evaluate(over, scope, items)
            if not isinstance(listed, list):
                return UNKNOWN
            answers = [None if item == CUT else _truth(evaluate(test, scope, (*items, item))) for item in listed]
            value = _value(any_of(answers) if function == "any" else all_of(answers))
    return UNKNOWN if is_hidden(value) else value


def holds(node: Node, scope: Scope) -> bool | None:
    """Whether a condition is true; None when that is not known."""
    return _truth(evaluate(node, scope))


def number(value: Any) -> float | None:
    """A finite number, or text that spells one in JSON, as a float. None for anything else."""
    if not (_is_number(value) or (isinstance(value, str) and JSON_NUMBER.fullmatch(value))):
        return None
    try:
        return found if math.isfinite(found := float(value)) else None
    except OverflowError:
        return None


def lowered(text: str) -> str:
    """Each character by itself, as DuckDB does it."""
    return text.replace("\u0130", "i").replace("\u03a3", "\u03c3").lower()


def with_gaps(text: str, gap: str = GAP) -> str:
    return text.replace(MASKED, gap).replace(CUT, gap)


@lru_cache(maxsize=512)
def regex(pattern: str) -> Any:
    import re2

    return re2.compile(pattern)


def _truth(value: Any) -> bool | None:
    return value if isinstance(value, bool) else None


def _value(answer: object) -> Any:
    return UNKNOWN if answer is None else answer


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _under(value: Any, key: str | int, absent: Any) -> Any:
    if isinstance(key, str):
        return value.get(key, UNKNOWN if CUT in value else absent) if isinstance(value, dict) else UNKNOWN
    if not isinstance(value, list) or (is_abridged(value) and not 0 <= key < len(value)):
        return UNKNOWN
    return value[key] if -len(value) <= key < len(value) else None


def _equal(left: Any, right: Any) -> bool | None:
    if left is UNKNOWN or right is UNKNOWN or is_hidden(right):
        return None
    if _is_number(left) and _is_number(right):
        if number(left) is None or number(right) is None:
            return None
        return left == right if type(left) is type(right) else float(left) == float(right)
    if type(left) is not type(right):
        return False
    return None if has_marks(left) or has_marks(right) else as_json(left) == as_json(right)


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], Any]:
    def ordered(left: Any, right: Any) -> Any:
        first, second = number(left), number(right)
        if first is not None and second is not None:
            return UNKNOWN if first == second and abs(first) >= _EXACT else compare(first, second)
        texts = all(
            isinstance(each, str) and not (JSON_NUMBER.fullmatch(each) or has_marks(each)) for each in (left, right)
        )
        if not texts or (left != right and regex(_AMOUNT).search(left) and regex(_AMOUNT).search(right)):
            return UNKNOWN
        return compare(left, right)

    return ordered


def _within(item: Any, container: Any) -> bool | None:
    if isinstance(container, list):
        return any_of(_equal(item, each) for each in container)
    if not isinstance(item, str) or has_marks(item) or not isinstance(container, str | dict):
        return None
    if item in (with_gaps(container) if isinstance(container, str) else container):
        return True
    return None if is_abridged(container) else False


def _arithmetic(sign: str, apply: Callable[[float, float], float]) -> Callable[[Any, Any], Any]:
    """Results are rounded to the 15 digits that a float is sure of, so that 0.1 + 0.2 is 0.3."""

    def calculate(left: Any, right: Any) -> Any:
        first, second = number(left), number(right)
        if first is None or second is None or (sign == "/" and second == 0):
            return UNKNOWN
        if not math.isfinite(found := apply(first, second)):
            return UNKNOWN
        if not found.is_integer():
            largest = max(abs(first), abs(second)) if sign in "+-" else abs(found)
            found = round(found, max(0, 14 - int(f"{largest:.14e}".partition("e")[2])))
        return int(found) if found.is_integer() and abs(found) < 2**63 else found

    return calculate


def _length(value: Any) -> Any:
    return len(value) if isinstance(value, str | list | dict) and not is_abridged(value) else UNKNOWN


def _matches(value: Any, pattern: str) -> bool | None:
    if value is UNKNOWN or value is None:
        return None
    text, search = value if isinstance(value, str) else as_json(value), regex(pattern).search
    if MASKED not in text and CUT not in text:
        return search(text) is not None
    # A match counts if it lies in the recorded part, whether or not the gap beside it goes on with the same word.
    found = search(with_gaps(text))
    return True if found and GAP not in found.group() and search(with_gaps(text, "_")) else None


def _logic(combine: Callable[[Iterable[bool | None]], bool | None]) -> Callable[..., Any]:
    return lambda *operands: _value(combine(map(_truth, operands)))


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "==": lambda left, right: _value(_equal(left, right)),
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
    "in": lambda item, container: _value(_within(item, container)),
    "and": _logic(all_of),
    "or": _logic(any_of),
    "not": lambda value: _value(negated(_truth(value))),
    "+": _arithmetic("+", operator.add),
    "-": _arithmetic("-", operator.sub),
    "*": _arithmetic("*", operator.mul),
    "/": _arithmetic("/", operator.truediv),
    "len": _length,
    "lower": lambda value: lowered(value) if isinstance(value, str) else UNKNOWN,
    "list": lambda *items: [MASKED if item is UNKNOWN else item for item in items],
}
