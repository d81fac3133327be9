"""The contract language in plain Python, by brute force, sharing no code with the product."""

import itertools
import math
import re
from dataclasses import dataclass
from functools import cache


@dataclass
class Step:
    name: str
    turn: int
    args: dict
    failed: bool = False
    function: str | None = None


@dataclass
class Run:
    requests: list[Step] | None  # None: not recorded
    calls: list[Step] | None
    complete: bool
    tokens: int


def named(pattern, name):
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name))


def same(left, right):
    return isinstance(left, bool) == isinstance(right, bool) and left == right


def fits(step, call):
    if isinstance(step, str):
        return named(step, call.name)
    if "one_of" in step:
        return any(fits(choice, call) for choice in step["one_of"])
    wanted = step.get("args", {})
    return named(step["tool"], call.name) and all(same(wanted[key], call.args.get(key)) for key in wanted)


def expansions(sequence, longest):
    """Every list of (member, group) that the steps stand for. The members of a group must share a turn."""
    steps = [{"tool": step} if isinstance(step, str) else step for step in sequence]
    counts = [range(0 if step.get("optional") else 1, (longest if step.get("repeat") else 1) + 1) for step in steps]
    for chosen in itertools.product(*counts):
        yield [step.get("parallel", [step]) for step, times in zip(steps, chosen, strict=True) for _ in range(times)]


def ordered_distance(groups, calls, extra_cost):
    @cache
    def cost(group, left, turn, position):
        """`left` are the members of the group that are not yet used, and `turn` that of those already matched."""
        if not left and group + 1 < len(groups):
            return cost(group + 1, frozenset(range(len(groups[group + 1]))), None, position)
        if not left:
            return (len(calls) - position) * extra_cost
        options = [1 + cost(group, left - {member}, turn, position) for member in left]
        if position < len(calls):
            call = calls[position]
            options.append(extra_cost + cost(group, left, turn, position + 1))
            for member in left:
                options.append(1 + cost(group, left - {member}, turn, position + 1))
                if fits(groups[group][member], call) and turn in (None, call.turn):
                    options.append(cost(group, left - {member}, call.turn, position + 1))
        return min(options)

    return cost(-1, frozenset(), None, 0)


def most_pairs(groups, calls):
    @cache
    def best(group, member, turn, used):
        if group == len(groups):
            return 0
        if member == len(groups[group]):
            return best(group + 1, 0, None, used)
        taken = [
            1 + best(group, member + 1, call.turn, used | {index})
            for index, call in enumerate(calls)
            if index not in used and turn in (None, call.turn) and fits(groups[group][member], call)
        ]
        return max([best(group, member + 1, turn, used), *taken])

    return best(0, 0, None, frozenset())


def distance(sequence, mode, calls):
    best = math.inf
    for groups in expansions(sequence, max(len(calls), 1)):
        if mode in ("exact", "in_order"):
            best = min(best, ordered_distance(groups, calls, mode == "exact"))
        else:
            pairs = most_pairs(groups, calls)
            missing, extra = sum(map(len, groups)) - pairs, len(calls) - pairs
            best = min(best, {"any_order": max(missing, extra), "superset": missing, "subset": extra}[mode])
        if best == 0:
            break
    return best


def _sequence(contract, run):
    mode, tolerance = contract.get("match", "exact"), contract.get("tolerance", 0)
    sides = [side for side in (run.requests, run.calls) if side is not None]
    if run.complete and sides:
        return "fail" if any(distance(contract["sequence"], mode, side) > tolerance for side in sides) else "pass"
    if mode not in ("in_order", "superset"):
        for side in sides:
            if distance(contract["sequence"], "subset", [Step(call.name, 0, call.args) for call in side]) > tolerance:
                return "fail"
    return "unknown"


def _breaks_order(entry, calls, whole):
    relation = next(key for key in ("after", "followed_by", "never_after") if key in entry)
    for place, call in enumerate(calls):
        others = [
            (other_place, other)
            for other_place, other in enumerate(calls)
            if named(entry[relation], other.name)
            and all(same(call.args.get(key), other.args.get(key)) for key in entry.get("same", ()))
        ]
        broken = {
            "after": whole and not any(other.turn < call.turn and not other.failed for _, other in others),
            "followed_by": whole and not any(other_place > place for other_place, _ in others),
            "never_after": any(other_place < place for other_place, _ in others),
        }
        if named(entry["tool"], call.name) and broken[relation]:
            return True
    return False


def verdicts(contract, run):
    """The verdict of each of the contract's rules."""
    calls = run.calls or []
    seen = [step.name for step in calls + (run.requests or [])]
    calls_whole = run.complete and run.calls is not None
    either_whole = calls_whole or (run.complete and run.requests is not None)

    def of(pattern):
        return [call for call in calls if named(pattern, call.name)]

    def verdict(broken, sure=calls_whole):
        return "fail" if broken else "pass" if sure else "unknown"

    def bindings(wanted):
        functions = [(call.function, function) for tool, function in wanted.items() for call in of(tool)]
        broken = any(actual not in (None, function) for actual, function in functions)
        return verdict(broken, calls_whole and all(actual for actual, _ in functions))

    def too_large(call, schema):
        value = call.args.get("n")
        return type(value) in (int, float) and value > schema["properties"]["n"]["maximum"]

    rules = {
        "sequence": lambda _: _sequence(contract, run),
        "required": lambda tools: "pass" if all(map(of, tools)) else verdict(calls_whole, False),
        "forbidden": lambda tools: verdict(any(named(tool, name) for tool in tools for name in seen), either_whole),
        "allowed": lambda tools: verdict(any(not any(named(t, name) for t in tools) for name in seen), either_whole),
        "max_tool_calls": lambda most: verdict(len(calls) > most),
        "max_calls": lambda limits: verdict(any(len(of(tool)) > most for tool, most in limits.items())),
        "order": lambda entries: verdict(any(_breaks_order(entry, calls, calls_whole) for entry in entries)),
        "args": lambda schemas: verdict(any(too_large(call, schemas[tool]) for tool in schemas for call in of(tool))),
        "bindings": bindings,
        "max_tokens": lambda most: verdict(run.tokens > most, run.complete),
    }
    return {rule: rules[rule](value) for rule, value in contract.items() if rule in rules}
