"""Whether one call keeps an entry of `conditions`, `order`, `limits` or `provenance`, in Python and with no store.

Each function gives True (kept, or not about this call), False (broken) or None (not known). The files of the same
names in queries/rules judge stored runs, and tests/contracts/test_engines_agree.py holds the two equal.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import reduce
from typing import Any, NamedTuple

from otel_toolcheck.names import CUT
from otel_toolcheck.rules.entries import Condition, Limit, Order, Provenance
from otel_toolcheck.rules.evaluation import JSON_NUMBER, Scope, evaluate, holds, number
from otel_toolcheck.rules.expressions import Expression, Key, Name, path_of, spelled
from otel_toolcheck.rules.patterns import matches
from otel_toolcheck.rules.provenance import appears, trusted_text, values_in
from otel_toolcheck.rules.values import UNKNOWN, all_of, any_of, as_json, has_marks, negated, shown

# As the DECIMAL(38, 12) of SQL. A larger term is past any limit, and counts as this much.
_DECIMAL = Context(prec=38, rounding=ROUND_HALF_UP)
_SMALLEST_TERM, _LARGEST_TERM = Decimal("1e-12"), 1e18
_NOTHING = Decimal(0), Decimal(0), 0


@dataclass(frozen=True)
class Call:
    """A call, with the value of each name that an expression may read: JSON data, or UNKNOWN."""

    tool: str
    args: Any = UNKNOWN
    result: Any = UNKNOWN
    failed: bool = False
    agent: Any = None
    intent: Any = None
    model: Any = UNKNOWN
    attributes: Any = UNKNOWN
    user_message: Any = UNKNOWN  # None when the user has said nothing
    turn: int | None = None  # the model turn that asked for it; None when code made the call

    def scope(self, other: "Call | None" = None) -> Scope:
        # A run's attributes are only those that were kept, so one that it lacks is never known to be absent.
        attributes = {**self.attributes, CUT: None} if isinstance(self.attributes, Mapping) else UNKNOWN
        others = {"other.tool": other.tool, "other.args": other.args, "other.result": other.result} if other else {}
        return vars(self) | {"attributes": attributes} | others

    def is_of(self, tools: Iterable[str]) -> bool:
        for pattern in tools:  # noqa: SIM110 (a guard asks often, and a generator would double the cost)
            if matches(pattern, self.tool):
                return True
        return False

    def has_seen(self, earlier: "Call") -> bool:
        """Whether whoever made this call had the result of an earlier one."""
        return self.turn is None or earlier.turn is None or earlier.turn < self.turn


def applies(entry: Condition | Order | Limit, call: Call) -> bool | None:
    """Whether the entry's `tool` and `if` pick the call."""
    return call.is_of(entry.tool) and _holds(entry.if_, call)


def keeps_condition(entry: Condition, call: Call) -> bool | None:
    picked = applies(entry, call)
    return picked is False or any_of([negated(picked), _holds(entry.must, call)])


def keeps_order(entry: Order, call: Call, earlier: Sequence[Call], later: Sequence[Call] = ()) -> bool | None:
    """`earlier` and `later` are all the other calls in the contract's scope, in order."""
    if (picked := applies(entry, call)) is False:
        return True
    relation, tools = entry.relation
    others = [other for other in (later if relation == "followed_by" else earlier) if other.is_of(tools)]
    if relation == "after" or entry.latest:
        others = [other for other in others if not other.failed and (relation != "after" or call.has_seen(other))]
    if entry.latest:
        found = _latest_counts(entry, call, others)
    else:
        found = any_of(all_of([_agree(entry.same, call, other), _holds(entry.where, call, other)]) for other in others)
    return any_of([negated(picked), negated(found) if relation == "never_after" else found])


class Share(NamedTuple):
    """What one call adds to a limit."""

    group: Any  # the JSON of `per`, or UNKNOWN if it may be any
    least: Decimal
    most: Decimal
    is_unknown: bool  # its term is not known


def share_of(entry: Limit, call: Call) -> Share | None:
    """None if the call does not count."""
    if (counts := applies(entry, call)) is False or (group := _group(entry, call)) is None:
        return None
    if (term := _term(entry, call)) is None:
        return Share(group, Decimal(0), Decimal(0), True)
    return Share(group, term if counts and group is not UNKNOWN else Decimal(0), term, False)


class Tally:
    """The running totals of one limit, by group."""

    def __init__(self) -> None:
        self._totals: dict[Any, tuple[Decimal, Decimal, int]] = {}

    def add(self, share: Share | None, times: int = 1) -> None:
        """`times=-1` takes it back."""
        if share:
            least, most, unknown = self._totals.pop(share.group, _NOTHING)
            least, most = _DECIMAL.fma(share.least, times, least), _DECIMAL.fma(share.most, times, most)
            if (total := (least, most, unknown + share.is_unknown * times)) != _NOTHING:
                self._totals[share.group] = total

    def allows(self, entry: Limit, call: Call, others: Iterable[Call] = ()) -> bool | None:
        """Whether the call keeps the limit, after those that were added and `others`."""
        if (picked := applies(entry, call)) is False:
            return True
        if (own := share_of(entry, call)) is None or own.group is UNKNOWN:
            return None
        groups = own.group, UNKNOWN
        shares = [own, *(share for other in others if (share := share_of(entry, other)) and share.group in groups)]
        totals = [*(share[1:] for share in shares), *(self._totals.get(group, _NOTHING) for group in groups)]
        if any(unknown for *_, unknown in totals):
            return None
        least, most = (reduce(_DECIMAL.add, (total[side] for total in totals)) for side in (0, 1))
        limit = _decimal(entry.max)
        return False if picked and least > limit else None if most > limit else True


def keeps_limit(entry: Limit, call: Call, earlier: Sequence[Call]) -> bool | None:
    """`earlier` are the calls before it in the contract's scope or, with `within`, those of all runs in that time."""
    return Tally().allows(entry, call, earlier)


def keeps_provenance(entry: Provenance, call: Call, earlier: Sequence[Call], said: Sequence[str | None]) -> bool | None:
    """`said` is everything that the user said before the call, with None for what was not recorded."""
    if not call.is_of(entry.tool):
        return True
    if (given := argument(call, entry.arg)) is UNKNOWN:
        return None
    texts = [trusted_text(UNKNOWN if text is None else text) for text in said] if entry.trusts_user else []
    texts += [
        trusted_text(other.result, source.fields)
        for source in entry.tool_sources
        for other in earlier
        if other.is_of(source.tool) and not other.failed and call.has_seen(other)
    ]
    values = [value for value in values_in(given) if value.strip(" ") and not has_marks(value)]
    return all_of([*(any_of(appears(value, text) for text in texts) for value in values), not has_marks(given) or None])


def values_read(expression: Expression, call: Call, other: Call | None = None) -> list[tuple[str, str]]:
    """For a message: each path that the expression reads, and its value as short JSON or "not known"."""
    values = [(spelled(path_of(node)), evaluate(node, call.scope(other))) for node in expression.reads]
    return [(path, "not known" if value is UNKNOWN else shown(value, path)) for path, value in values]


def _holds(condition: Expression | None, call: Call, other: Call | None = None) -> bool | None:
    return condition is None or holds(condition.tree, call.scope(other))


def _agree(keys: Iterable[str], call: Call, other: Call) -> bool | None:
    pairs = ((argument_json(call, key), argument_json(other, key)) for key in keys)
    return all_of(None if None in pair else pair[0] == pair[1] for pair in pairs)


def argument(call: Call, name: str) -> Any:
    """Its value, None when it was not given, or UNKNOWN. A name with dots is a path, unless it is itself a key."""
    value = call.args
    for key in name.split(".") if _is_nested(call, name) else [name]:
        if (value := evaluate(Key(Name("args"), key), {"args": value})) is None:
            break
    return value


def _is_nested(call: Call, name: str) -> bool:
    return "." in name and isinstance(call.args, dict) and name not in call.args


def argument_json(call: Call, key: str) -> str | None:
    """Its JSON, "" when it was not given, and None when it is not known."""
    if _is_nested(call, key):
        value = argument(call, key)
        return "" if value is None else None if value is UNKNOWN or has_marks(value) else as_json(value)
    if isinstance(call.args, dict) and key in call.args:
        return None if has_marks(call.args[key]) else as_json(call.args[key])
    may_be_lost = CUT in call.args if isinstance(call.args, dict) else call.args is UNKNOWN or has_marks(call.args)
    return None if may_be_lost else ""


def _latest_counts(entry: Order, call: Call, others: Sequence[Call]) -> bool | None:
    """Where `same` is not known, several calls may be the latest, and all must give the same answer."""
    answers: set[bool | None] = set()
    for other in reversed(others):
        if (agrees := _agree(entry.same, call, other)) is not False:
            answers.add(_holds(entry.where, call, other))
        if agrees:
            break
    else:
        answers.add(False)
    return answers.pop() if len(answers) == 1 else None


def _group(entry: Limit, call: Call) -> Any:
    """The JSON of `per`; None when the call has none; UNKNOWN when it is hidden, and so may be any."""
    if entry.per is None:
        return ""
    if (value := evaluate(entry.per.tree, call.scope())) is not UNKNOWN:
        if isinstance(value, str) and JSON_NUMBER.fullmatch(value):  # the tool is likely given 7 for "7"
            return value
        return UNKNOWN if has_marks(value) else None if value is None else as_json(value)
    lacks = isinstance(call.attributes, Mapping) and any(key not in call.attributes for key in entry.per_attributes)
    return None if lacks else UNKNOWN


def _term(entry: Limit, call: Call) -> Decimal | None:
    term = 1 if entry.sum is None else number(evaluate(entry.sum.tree, call.scope()))
    return None if term is None or term < 0 else _decimal(min(term, _LARGEST_TERM))


def _decimal(amount: float) -> Decimal:
    return _DECIMAL.quantize(Decimal(repr(amount)), _SMALLEST_TERM)
